package commands

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/winnow/winnow/test/harness"
)

// TestScripts adds these to testscript's commands:
//
//	winnow ARGS...          runs against the script's broker, and must succeed
//	exits STATUS ARGS...    the same, and must end with that status
//	offline STATUS ARGS...  runs without --bootstrap-server
//	write FILE TEXT         writes TEXT, in which Go's escapes stand for any byte
//	on-disk TEXT            requires TEXT in the broker's folder; takes "!"
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	harness.Check(t, err)
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			t.Parallel()
			node := harness.Start(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Cmds:  scriptCommands(harness.Binary(t), node),
				Setup: func(env *testscript.Env) error {
					env.Setenv("KAFKA", node.Addr)
					env.Setenv("HTTP", node.HTTPAddr)
					env.Setenv("DATA", node.DataDir)
					env.Setenv("UNUSED", harness.FreeAddr(t))
					return nil
				},
			})
		})
	}
}

func scriptCommands(binary string, node *harness.Node) map[string]func(*testscript.TestScript, bool, []string) {
	offline := func(ts *testscript.TestScript, _ bool, args []string) {
		status, err := 0, ts.Exec(binary, args[1:]...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status, err = exit.ExitCode(), nil
		}
		ts.Check(err)
		if strconv.Itoa(status) != args[0] {
			ts.Fatalf("the exit status is %d, want %s", status, args[0])
		}
	}
	exits := func(ts *testscript.TestScript, _ bool, args []string) {
		offline(ts, false, append(args, "--bootstrap-server", node.Addr))
	}
	return map[string]func(*testscript.TestScript, bool, []string){
		"offline": offline,
		"exits":   exits,
		"winnow": func(ts *testscript.TestScript, _ bool, args []string) {
			exits(ts, false, append([]string{"0"}, args...))
		},
		"write": func(ts *testscript.TestScript, _ bool, args []string) {
			content, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
			ts.Check(err)
			ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(content), 0o600))
		},
		"on-disk": func(ts *testscript.TestScript, absent bool, args []string) {
			if files := node.Find(args[0]); (len(files) == 0) != absent {
				ts.Fatalf("the text is in %q", files)
			}
		},
	}
}
