package wire

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

const canSendfile = true

// sendfile copies a range of file to socket inside the kernel. It names the
// position in each call, as readers share the file, and it holds the file only
// during a call, so that closing it is not delayed by a client that stalls.
func sendfile(socket *net.TCPConn, file *os.File, position int64, size int) error {
	rawSocket, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	rawFile, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = rawSocket.Write(func(socketFD uintptr) (done bool) {
		for size > 0 && failure == nil {
			var sent int
			var sendErr error
			failure = rawFile.Control(func(fileFD uintptr) {
				sent, sendErr = syscall.Sendfile(int(socketFD), int(fileFD), &position, size)
			})
			switch {
			case failure != nil || errors.Is(sendErr, syscall.EINTR):
			case errors.Is(sendErr, syscall.EAGAIN):
				return false
			case sendErr != nil:
				failure = os.NewSyscallError("sendfile", sendErr)
			case sent == 0:
				failure = io.ErrUnexpectedEOF // the segment was truncated meanwhile
			default:
				size -= sent
			}
		}
		return true
	})
	return cmp.Or(err, failure)
}
