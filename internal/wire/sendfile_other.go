//go:build !linux

package wire

import (
	"errors"
	"net"
	"os"
)

const canSendfile = false

func sendfile(*net.TCPConn, *os.File, int64, int) error { return errors.ErrUnsupported }
