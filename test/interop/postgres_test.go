//go:build interop

package interop

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

// A postgres is a throwaway PostgreSQL server with logical replication on.
type postgres struct {
	t          *testing.T
	bin        string
	host, port string
}

func startPostgres(t *testing.T) *postgres {
	t.Helper()
	host, port, err := net.SplitHostPort(harness.FreeAddr(t))
	harness.Check(t, err)
	db := &postgres{t: t, bin: postgresBin(t), host: host, port: port}

	// t.TempDir lies inside a folder that only we may enter.
	dir, err := os.MkdirTemp("", "postgres-")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, os.RemoveAll(dir)) })
	var asOwner []string
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		asOwner = []string{"setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=keep"}
		harness.NewCommand(t, "chown", "postgres", dir).Output()
	}
	program := func(name string, args ...string) *harness.Command {
		command := harness.NewCommand(t, slices.Concat(asOwner, []string{filepath.Join(db.bin, name), "-D", dir}, args)...)
		command.Dir = dir
		return command
	}

	program("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8").Output()
	server := program("postgres", "-h", host, "-p", port, "-k", "", "-c", "wal_level=logical", "-c", "fsync=off").Start()
	t.Cleanup(func() {
		// An immediate shutdown also ends the server's children, which a kill would not.
		server.Signal(syscall.SIGQUIT)
		server.Wait()
	})
	harness.Eventually(t, func() error {
		if result := db.psql("select 1").Run(); result.ExitCode != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
	return db
}

func postgresBin(t *testing.T) string {
	t.Helper()
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb)
	}
	// Debian keeps the server's programs off the PATH.
	found, err := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if err != nil || len(found) == 0 {
		t.Fatal("PostgreSQL's initdb is missing: install the postgresql package")
	}
	return filepath.Dir(found[len(found)-1])
}

// psql prints rows with "|" between their columns.
func (db *postgres) psql(sql string) *harness.Command {
	return harness.NewCommand(db.t, "psql", "--no-psqlrc", "--host", db.host, "--port", db.port, "--username=postgres",
		"--set=ON_ERROR_STOP=1", "--no-align", "--tuples-only", "--command", sql)
}
