package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/winnow/winnow/internal/batch"
)

// EachBatch visits the batches in the segment files of the partition folders
// that match a pattern. A running broker may be changing them, so an error is a
// reason to try again.
func EachBatch(folders string, visit func(batch.Batch) error) error {
	segments, err := filepath.Glob(filepath.Join(folders, "*.log*"))
	if err != nil {
		return err
	}
	for _, segment := range segments {
		// A segment is pending until the one before it is synced.
		if !strings.HasSuffix(strings.TrimSuffix(segment, ".pending"), ".log") {
			continue
		}
		content, err := os.ReadFile(segment)
		for err == nil && len(content) > 0 {
			var b batch.Batch
			if b, err = batch.Parse(content); err == nil {
				content, err = content[len(b):], visit(b)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", segment, err)
		}
	}
	return nil
}
