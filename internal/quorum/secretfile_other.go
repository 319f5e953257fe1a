//go:build !linux

package quorum

import (
	"os"
	"path/filepath"
)

// secretFile is a file that only this user can read. Only Linux gives a path to
// a file in memory.
type secretFile struct{ path string }

func newSecretFile(path string, content []byte) (*secretFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f := &secretFile{path: path}
	return f, f.replace(content)
}

// replace is atomic.
func (f *secretFile) replace(content []byte) error {
	if err := os.WriteFile(f.path+".tmp", content, 0o600); err != nil {
		return err
	}
	return os.Rename(f.path+".tmp", f.path)
}

func (f *secretFile) remove() error { return os.Remove(f.path) }
