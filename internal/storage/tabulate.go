package storage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
)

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
