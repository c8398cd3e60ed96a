package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// commands are what scripts can do besides testscript's own. Objects are in $NS.
//
//	[!] get KIND NAME [JSONPATH]     print the object or a field; with !, it must be missing
//	await KIND NAME JSONPATH REGEXP  wait until the field matches
//	awaitfile FILE REGEXP            wait until a file matches
//	create KIND NAME [JSON]          create an object as someone else
//	patch KIND NAME JSON             change one as someone else
//	remove KIND NAME                 delete one
//	snapshot FILE                    list the objects and their versions, to show that nothing was written
//	exits CODE PROGRAM ARGS...       run a program that must end with this code
//	query FILE JSONPATH              print a field of each JSON document in a file, one to a line
//	mode FILE                        print a file's permissions
func commands(c client.Client) map[string]func(*testscript.TestScript, bool, []string) {
	k := kube{c}
	plain := func(arguments int, run func(*testscript.TestScript, []string) error) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, negated bool, args []string) {
			if negated || len(args) < arguments {
				ts.Fatalf("the command needs %d arguments and takes no !", arguments)
			}
			ts.Check(run(ts, args))
		}
	}
	return map[string]func(*testscript.TestScript, bool, []string){
		"get": k.get, "await": plain(4, k.await), "create": plain(2, k.create), "patch": plain(3, k.patch), "remove": plain(2, k.remove),
		"snapshot": plain(1, k.snapshot), "exits": plain(2, exits), "query": plain(2, query), "mode": plain(1, mode),
		"awaitfile": plain(2, awaitFile),
	}
}

type kube struct{ c client.Client }

var apiVersions = map[string]string{
	"Namespace": "v1", "ConfigMap": "v1", "Secret": "v1", "Service": "v1", "PersistentVolumeClaim": "v1",
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Lease": "coordination.k8s.io/v1",
}

func named(ts *testscript.TestScript, u *unstructured.Unstructured, args []string) *unstructured.Unstructured {
	u.SetAPIVersion(apiVersions[args[0]])
	u.SetKind(args[0])
	u.SetNamespace(ts.Getenv("NS"))
	u.SetName(args[1])
	return u
}

func (k kube) read(ts *testscript.TestScript, args []string) (string, error) {
	u := named(ts, &unstructured.Unstructured{}, args)
	if err := k.c.Get(context.Background(), client.ObjectKeyFromObject(u), u); err != nil {
		return "", err
	}
	if len(args) > 2 {
		return field(u.Object, args[2])
	}
	whole, err := u.MarshalJSON()
	return string(whole), err
}

func field(document map[string]any, path string) (string, error) {
	parser := jsonpath.New("").AllowMissingKeys(true)
	if err := parser.Parse(path); err != nil {
		return "", err
	}
	var out strings.Builder
	err := parser.Execute(&out, document)
	return out.String(), err
}

func (k kube) get(ts *testscript.TestScript, missing bool, args []string) {
	text, err := k.read(ts, args)
	if !missing {
		ts.Check(err)
		_, _ = fmt.Fprintln(ts.Stdout(), text)
	} else if !apierrors.IsNotFound(err) {
		ts.Fatalf("want it missing, got %s (%v)", text, err)
	}
}

func (k kube) await(ts *testscript.TestScript, args []string) error {
	return poll(args[3], func() (string, error) {
		text, err := k.read(ts, args)
		return text, client.IgnoreNotFound(err)
	})
}

func awaitFile(ts *testscript.TestScript, args []string) error {
	return poll(args[1], func() (string, error) {
		content, _ := os.ReadFile(ts.MkAbs(args[0])) // it may not be there yet
		return string(content), nil
	})
}

func poll(pattern string, read func() (string, error)) error {
	want, last := regexp.MustCompile(pattern), ""
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		var err error
		last, err = read()
		return want.MatchString(last), err
	})
	if err != nil {
		return fmt.Errorf("last saw %q: %w", last, err)
	}
	return nil
}

func (k kube) create(ts *testscript.TestScript, args []string) error {
	u := &unstructured.Unstructured{}
	if len(args) > 2 {
		if err := json.Unmarshal([]byte(args[2]), &u.Object); err != nil {
			return err
		}
	}
	return k.c.Create(context.Background(), named(ts, u, args), client.FieldOwner("someone"))
}

func (k kube) patch(ts *testscript.TestScript, args []string) error {
	patch := client.RawPatch(types.MergePatchType, []byte(args[2]))
	return k.c.Patch(context.Background(), named(ts, &unstructured.Unstructured{}, args), patch, client.FieldOwner("someone"))
}

func (k kube) remove(ts *testscript.TestScript, args []string) error {
	return k.c.Delete(context.Background(), named(ts, &unstructured.Unstructured{}, args))
}

func (k kube) snapshot(ts *testscript.TestScript, args []string) error {
	var out strings.Builder
	for _, kind := range []string{"ConfigMap", "Secret", "Service", "Deployment", "Lease"} {
		var list unstructured.UnstructuredList
		list.SetAPIVersion(apiVersions[kind])
		list.SetKind(kind + "List")
		if err := k.c.List(context.Background(), &list, client.InNamespace(ts.Getenv("NS"))); err != nil {
			return err
		}
		for _, u := range list.Items {
			// Controllers write the one, and the status of the other.
			switch {
			case u.GetName() == "kube-root-ca.crt":
			case kind == "Deployment":
				fmt.Fprintln(&out, kind, u.GetName(), u.GetUID(), u.GetGeneration())
			default:
				fmt.Fprintln(&out, kind, u.GetName(), u.GetResourceVersion())
			}
		}
	}
	return os.WriteFile(ts.MkAbs(args[0]), []byte(out.String()), 0o600)
}

func exits(ts *testscript.TestScript, args []string) error {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else if err != nil {
		return err
	}
	if strconv.Itoa(code) != args[0] {
		return fmt.Errorf("the exit code is %d, want %s", code, args[0])
	}
	return nil
}

func query(ts *testscript.TestScript, args []string) error {
	for decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0]))); ; {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := field(document, args[1])
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintln(ts.Stdout(), text)
	}
}

func mode(ts *testscript.TestScript, args []string) error {
	info, err := os.Stat(ts.MkAbs(args[0]))
	if err == nil {
		_, err = fmt.Fprintln(ts.Stdout(), info.Mode())
	}
	return err
}
