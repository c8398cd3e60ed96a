package main

import (
	"regexp"
	"testing"
)

// scriptOf makes a script of a page's commands. One that is meant to fail says so in a comment.
func scriptOf(t *testing.T, page string) string {
	t.Helper()
	script := redirect.ReplaceAllString(blocks(t, page, "sh"), "\ncp stdout $1\n")
	return regexp.MustCompile(`(?m)^(.*) # fails$`).ReplaceAllString(script, "! $1\nstderr 'rolled back'")
}

func TestTheTutorialAndThePipelineGuideWork(t *testing.T) {
	t.Parallel()
	runManual(t, []string{"tutorial"}, "env NS=tutorial\n"+scriptOf(t, "docs/tutorial.md")+"! get Deployment web\n"+scriptOf(t, "docs/pipeline.md")+`stdout 4f2c9e1
grep 'kind: Role' apply-role.yaml
grep 'to create' comment.md
get Deployment web {.spec.template.spec.containers[0].image}
stdout nginx:1.27
-- web.yaml --
`+blocks(t, "docs/tutorial.md", "yaml"))
}
