package cli

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestVersionTellsWhereTheBuildCameFrom(t *testing.T) {
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef0123"}, {Key: "vcs.modified", Value: modified}}
	}
	for _, tc := range []struct {
		name, release, module string
		settings              []debug.BuildSetting
		want                  string
	}{
		{"archive", "v1.2.0", "v1.1.1-0.20260101000000-0123456789ab", checkout("false"), "stateengine v1.2.0 (commit 0123456789ab, go"},
		{"go install", "", "v1.2.0", nil, "stateengine v1.2.0 (go"},
		{"edited checkout", "", "v1.2.0+dirty", checkout("true"), "stateengine v1.2.0+dirty (commit 0123456789ab, modified, go"},
		{"bare source", "", "(devel)", nil, "stateengine devel (go"},
	} {
		got := describe(tc.release, &debug.BuildInfo{Main: debug.Module{Version: tc.module}, Settings: tc.settings}).String()
		if !strings.HasPrefix(got, tc.want) {
			t.Errorf("%s: got %q, want it to begin %q", tc.name, got, tc.want)
		}
	}
}
