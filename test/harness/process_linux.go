package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// unlinkedFiles maps the former name of each unlinked file that the process
// holds open or mapped to a path through which it can still be read.
func unlinkedFiles(pid int) map[string]string {
	files := map[string]string{}
	for _, table := range []string{"map_files", "fd"} {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s/*", pid, table))
		for _, link := range links {
			if name, err := os.Readlink(link); err == nil && strings.HasSuffix(name, " (deleted)") {
				files[name] = link
			}
		}
	}
	return files
}
