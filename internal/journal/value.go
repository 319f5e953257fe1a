package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrNewerFormat marks a record that a later release wrote. A partition that
// holds one is not loaded, since serving part of its state would lose the rest.
var ErrNewerFormat = errors.New("written in a newer format than this release reads")

// CheckVersion checks the 16-bit version with which every stored value begins.
func CheckVersion(value []byte, newest int16) error {
	if len(value) < 2 {
		return errors.New("the value has no version")
	}
	if version := binary.BigEndian.Uint16(value); version > uint16(newest) {
		return fmt.Errorf("version %d: %w", version, ErrNewerFormat)
	}
	return nil
}

// Decode reads a stored value whose version is at most newest.
func Decode(value []byte, newest int16, into interface{ ReadFrom([]byte) error }) error {
	if err := CheckVersion(value, newest); err != nil {
		return err
	}
	return into.ReadFrom(value)
}
