package compat

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new API to the baseline")

const (
	root     = "../.."
	baseline = "testdata/api.txt"
)

func TestTheExportedAPIIsAllThatWasReleased(t *testing.T) {
	recorded, err := os.ReadFile(baseline)
	if err != nil {
		t.Fatal(err)
	}
	released, current := slices.Collect(strings.Lines(string(recorded))), exported(t)
	for _, line := range released {
		if !slices.Contains(current, line) {
			t.Errorf("released API is gone or changed: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(baseline, []byte(strings.Join(current, "")), 0o600); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range current {
		if !slices.Contains(released, line) {
			t.Errorf("new API can never be taken back; if it is meant, run this test with -update: %s", line)
		}
	}
}

func TestTheListingNoticesWhatBreaksCallersAndNothingElse(t *testing.T) {
	const before = `package p
		const C Kind = "c"
		type I interface{ A() }
		type S struct { F int "json:\"f\""; hidden int }
		func (s S) M(a int) error
		func G[T any](a, b T)`
	for _, c := range []struct {
		from, to string
		breaks   bool
	}{
		{`"c"`, `"d"`, true}, {"A()", "A(); B()", true}, {"F int", "F int64", true}, {`\"f\"`, `\"g\"`, true},
		{"(s S)", "(s *S)", true}, {"a, b T", "a T", true}, {"T any", "T comparable", true}, {" error", "", true},
		{"a int", "renamed int", false}, {"hidden int", "Added int", false},
	} {
		after := declarations(t, "p", strings.Replace(before, c.from, c.to, 1))
		if lost := slices.ContainsFunc(declarations(t, "p", before), func(line string) bool { return !slices.Contains(after, line) }); lost != c.breaks {
			t.Errorf("%q to %q: breaks is %t", c.from, c.to, lost)
		}
	}
}

// exported lists the API of every package that users can import.
func exported(t *testing.T) (lines []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (strings.ContainsAny(entry.Name()[:1], "._") || slices.Contains([]string{"internal", "testdata", "cmd", "examples"}, entry.Name())):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			source, err := os.ReadFile(filepath.Join(root, path))
			lines = append(lines, declarations(t, filepath.ToSlash(filepath.Dir(path)), string(source))...)
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// declarations gives a line for each thing in a file that a program can depend on.
func declarations(t *testing.T, pkg, source string) (lines []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), pkg, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	add := func(parts ...string) {
		lines = append(lines, pkg+": "+strings.TrimSpace(strings.Join(parts, " "))+"\n")
	}
	ast.Inspect(file, func(n ast.Node) bool {
		if f, ok := n.(*ast.FuncType); ok {
			unname(f.Params)
			unname(f.Results)
		}
		return true
	})
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if decl.Recv != nil {
				receiver = types.ExprString(decl.Recv.List[0].Type) + "."
			}
			if decl.Name.IsExported() && (receiver == "" || ast.IsExported(strings.TrimPrefix(receiver, "*"))) {
				add("func", receiver+decl.Name.Name+typeParameters(decl.Type.TypeParams)+strings.TrimPrefix(types.ExprString(decl.Type), "func"))
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				describe(decl.Tok, spec, add)
			}
		}
	}
	return lines
}

func describe(kind token.Token, spec ast.Spec, add func(...string)) {
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		for i, name := range spec.Names {
			parts := []string{kind.String(), name.Name}
			if spec.Type != nil {
				parts = append(parts, types.ExprString(spec.Type))
			}
			if kind == token.CONST && i < len(spec.Values) {
				parts = append(parts, "=", types.ExprString(spec.Values[i]))
			}
			if name.IsExported() {
				add(parts...)
			}
		}
	case *ast.TypeSpec:
		if !spec.Name.IsExported() {
			return
		}
		name := spec.Name.Name + typeParameters(spec.TypeParams)
		fields, isStruct := spec.Type.(*ast.StructType)
		if !isStruct {
			// An interface is one line, since a new method breaks those who implement it.
			add("type", name, types.ExprString(spec.Type))
			return
		}
		add("type", name, "struct")
		for _, field := range fields.Fields.List {
			tag := ""
			if field.Tag != nil {
				tag = field.Tag.Value
			}
			if len(field.Names) == 0 {
				add("embedded", name, types.ExprString(field.Type), tag)
			}
			for _, fieldName := range field.Names {
				if fieldName.IsExported() {
					add("field", name+"."+fieldName.Name, types.ExprString(field.Type), tag)
				}
			}
		}
	}
}

func unname(list *ast.FieldList) {
	if list == nil {
		return
	}
	var unnamed []*ast.Field
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			unnamed = append(unnamed, &ast.Field{Type: field.Type})
		}
	}
	list.List = unnamed
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	return "[" + strings.TrimSuffix(strings.TrimPrefix(types.ExprString(&ast.FuncType{Params: list}), "func("), ")") + "]"
}
