package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const kafkaLogStartsFile = "log-start-offset-checkpoint"

// ReadLogStarts returns the log starts that a data folder of Winnow or Kafka has
// on record. A log starts at that or at its first segment, whichever is later.
func ReadLogStarts(fsys vfs.FS, dir string) (map[meta.TopicPartition]batch.Offset, error) {
	path := filepath.Join(dir, kafkaLogStartsFile)
	text, err := vfs.ReadFile(fsys, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	starts, ok := decodeOffsetCheckpoint(string(text))
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, errMalformed)
	}
	entries, err := fsys.ReadDir(dir)
	for _, entry := range entries {
		if tp, ok := SplitFolderName(entry.Name()); ok && entry.IsDir() {
			st, err := readState(fsys, filepath.Join(dir, entry.Name(), stateFile))
			if err != nil {
				return nil, err
			}
			starts[tp] = max(starts[tp], st.start)
		}
	}
	return starts, err
}

// decodeOffsetCheckpoint reads a version, a count, and that many lines of topic,
// partition and offset. Kafka creates the file empty.
func decodeOffsetCheckpoint(text string) (map[meta.TopicPartition]batch.Offset, bool) {
	offsets := map[meta.TopicPartition]batch.Offset{}
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return offsets, true
	}
	if len(fields)%3 != 2 || fields[0] != "0" || fields[1] != fmt.Sprint(len(fields)/3) {
		return nil, false
	}
	for line := range slices.Chunk(fields[2:], 3) {
		tp, offset := meta.TopicPartition{Topic: line[0]}, batch.Offset(0)
		if _, err := fmt.Sscanf(line[1]+" "+line[2], "%d %d", &tp.Partition, &offset); err != nil {
			return nil, false
		}
		offsets[tp] = offset
	}
	return offsets, true
}

// CopyIn creates a partition from the segments and producer snapshots in another
// broker's folder. OpenLog then builds the rest, and takes arrival to be unknown.
func (s *Store) CopyIn(tp meta.TopicPartition, id meta.TopicID, source string) error {
	files, err := listFolder(s.fs, source)
	if err != nil {
		return err
	}
	return s.withFolder(tp, func(f *folder) error {
		if f.dir != nil {
			return fmt.Errorf("partition %s exists already", tp)
		}
		if err := s.prepareFolder(f, tp, id); err != nil {
			return err
		}
		target := f.dir.pathOf(tp.String())
		for _, file := range files.numbered {
			if name := offsetName(file.base, file.ext); file.ext == logExt || file.ext == snapshotExt {
				if err := copyFile(s.fs, filepath.Join(source, name), filepath.Join(target, name)); err != nil {
					return err
				}
			}
		}
		return errors.Join(vfs.SyncFile(s.fs, filepath.Join(target, topicIDFile)), s.fs.SyncDir(target), s.fs.SyncDir(f.dir.path))
	})
}

func copyFile(fsys vfs.FS, from, to string) (err error) {
	src, err := fsys.Open(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	size, err := src.Size()
	if err != nil {
		return err
	}
	dst, err := fsys.Create(to)
	if err != nil {
		return err
	}
	return errors.Join(vfs.CopyRange(dst, 0, src, 0, size), dst.Sync(), dst.Close())
}

// Table is the content of a file that holds only numbers.
type Table struct {
	Columns []string  `json:"columns"`
	Rows    [][]int64 `json:"rows"`
}

var tabulators = map[string]func(base batch.Offset, data []byte) (Table, error){
	offsetIndexExt: tabulateOffsets, timeIndexExt: tabulateTimes, txnIndexExt: tabulateAborted,
	snapshotExt: tabulateSnapshot, summaryExt: tabulateSummary,
}

// Tabulates reports whether Tabulate knows files of that name.
func Tabulates(name string) bool {
	_, ext, _ := SplitFileName(name)
	return tabulators[ext] != nil
}

// Tabulate decodes an index, a producer snapshot or a summary. It leaves out
// the zeros with which Kafka pads the indexes of an active segment.
func Tabulate(name string, data []byte) (Table, error) {
	base, ext, _ := SplitFileName(name)
	if tabulate := tabulators[ext]; tabulate != nil {
		return tabulate(base, data)
	}
	return Table{}, fmt.Errorf("%s is no index, snapshot or summary", name)
}

func tabulate(data []byte, entryBytes int, columns string, row func(entry []byte) []int64) (Table, error) {
	table := Table{Columns: strings.Fields(columns), Rows: [][]int64{}}
	if len(data)%entryBytes != 0 {
		return table, errMalformed
	}
	for entry := range slices.Chunk(data, entryBytes) {
		if slices.Max(entry) == 0 {
			break
		}
		table.Rows = append(table.Rows, row(entry))
	}
	return table, nil
}

func tabulateOffsets(base batch.Offset, data []byte) (Table, error) {
	return tabulate(data, offsetEntryBytes, "offset position", func(entry []byte) []int64 {
		x := index{base: base, offsets: entry}
		return []int64{int64(x.offset(0)), x.position(0)}
	})
}

func tabulateTimes(base batch.Offset, data []byte) (Table, error) {
	return tabulate(data, timeEntryBytes, "timestamp_ms offset", func(entry []byte) []int64 {
		x := index{base: base, times: entry}
		return []int64{x.time(0), int64(x.timeOffset(0))}
	})
}

func tabulateAborted(_ batch.Offset, data []byte) (Table, error) {
	return tabulate(data, txnEntryBytes, "producer_id first_offset marker_offset last_stable_offset", func(entry []byte) []int64 {
		var row []int64
		for field := range slices.Chunk(entry[2:], 8) {
			row = append(row, int64(be.Uint64(field)))
		}
		return row
	})
}

func tabulateSnapshot(_ batch.Offset, data []byte) (Table, error) {
	ps, err := decodeSnapshot(data)
	table := Table{Rows: [][]int64{}, Columns: strings.Fields(
		"producer_id epoch last_sequence last_timestamp_ms coordinator_epoch transaction_first_offset")}
	for _, p := range ps.sorted() {
		table.Rows = append(table.Rows, []int64{
			p.ID, int64(p.Epoch), int64(p.LastSequence), p.LastTimestampMs, int64(p.CoordinatorEpoch), int64(p.TxnFirst),
		})
	}
	return table, err
}

func tabulateSummary(_ batch.Offset, data []byte) (Table, error) {
	s, err := decodeSummary(data)
	return Table{
		Columns: strings.Fields("base_offset next_offset bytes records tombstones first_arrival_ms last_arrival_ms horizon_ms damaged_bytes"),
		Rows: [][]int64{{
			int64(s.BaseOffset), int64(s.NextOffset), s.Bytes, s.Records, s.Tombstones,
			s.FirstArrivalMs, s.LastArrivalMs, s.HorizonMs, s.DamagedBytes,
		}},
	}, err
}
