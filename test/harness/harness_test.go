package harness

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Tests that data is gone pass just as well when the search is blind.
func TestSearchSeesIntoEveryCodecAfterDamage(t *testing.T) {
	const needle = "abababababababababababababababababababababababababababababababab"
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		Check(t, err)
		payload, kind := compressor.Compress(new(bytes.Buffer), []byte(strings.Repeat(needle, 20)))
		batch := kmsg.RecordBatch{Length: int32(49 + len(payload)), Magic: 2, Attributes: int16(kind), Records: payload}
		content := batch.AppendTo([]byte("damage"))
		if bytes.Contains(content, []byte(needle)) {
			t.Fatalf("codec %d left the text readable", kind)
		}

		dir := t.TempDir()
		path := filepath.Join(dir, "quarantined")
		Check(t, os.WriteFile(path, content, 0o600))
		if found := FindInDir(t, dir, needle); !slices.Equal(found, []string{path}) {
			t.Errorf("codec %d: found the text in %v", kind, found)
		}
		if found := FindInDir(t, dir, "absent"); len(found) > 0 {
			t.Errorf("codec %d: found absent text in %v", kind, found)
		}
	}
}

func TestRunCleansUpInReverseAfterFatal(t *testing.T) {
	var steps []string
	err := Run(t.Context(), func(t T) {
		t.Cleanup(func() { steps = append(steps, "first") })
		t.Cleanup(func() { steps = append(steps, "second") })
		Check(t, errors.New("broken"))
		steps = append(steps, "unreachable")
	})
	if err == nil || err.Error() != "broken" || !slices.Equal(steps, []string{"second", "first"}) {
		t.Fatalf("got error %v after steps %v", err, steps)
	}
}
