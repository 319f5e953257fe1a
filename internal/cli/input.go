package cli

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// openInput opens a file named on the command line; "-" is standard input.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(interruptible(cmd, cmd.InOrStdin())), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot %w", err)
	}
	return file, nil
}

// interruptible makes reads of a terminal or a pipe end when the command is
// interrupted. The read underneath is left blocked, for the process is ending.
func interruptible(cmd *cobra.Command, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	ctx := cmd.Context()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}

// keyBytes returns the bytes of a key typed as text or, with --hex, as hex.
func keyBytes(text string, isHex bool) ([]byte, error) {
	if !isHex {
		return append([]byte{}, text...), nil
	}
	key, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"))
	if err != nil {
		return nil, usagef("the key is not hex: give an even number of the digits 0-9 and a-f")
	}
	return key, nil
}

// separator reads a separator flag, in which \t stands for a tab.
func separator(text string) string { return strings.ReplaceAll(text, `\t`, "\t") }
