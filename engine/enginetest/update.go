package enginetest

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
)

const updateFlagName = "enginetest.update"

var update updateFlag

// This package is initialised before the test's own, which would panic on
// declaring -update if that name were taken. So the argument is renamed
// instead, and handed on when flags are parsed, by which time all are declared.
func init() {
	if !testing.Testing() {
		return
	}
	flag.Var(&update, updateFlagName, "write the golden files of enginetest; -update does the same")
	for i, arg := range os.Args {
		if arg == "--" {
			break
		}
		name, value, hasValue := strings.Cut(arg, "=")
		if name != "-update" && name != "--update" {
			continue
		}
		os.Args[i] = "-" + updateFlagName
		if update.renamed = true; hasValue {
			os.Args[i] += "=" + value
		}
	}
}

type updateFlag struct{ set, renamed bool }

// theirs returns the test's own -update flag, if that is what was given.
func (f *updateFlag) theirs() flag.Value {
	if own := flag.Lookup("update"); own != nil && f.renamed {
		return own.Value
	}
	return nil
}

func (f *updateFlag) String() string { return strconv.FormatBool(f.set) }

func (f *updateFlag) IsBoolFlag() bool {
	boolean, ok := f.theirs().(interface{ IsBoolFlag() bool })
	return f.theirs() == nil || ok && boolean.IsBoolFlag()
}

func (f *updateFlag) Set(value string) (err error) {
	if f.IsBoolFlag() {
		f.set, err = strconv.ParseBool(value)
	}
	if f.theirs() != nil {
		return flag.Set("update", value)
	}
	return err
}
