package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/inspect"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

func newInspectCommand() *cobra.Command {
	var key string
	var isHex, batches, asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect PATH",
		Short: "Check a stopped broker's files, or find a key in them",
		Long: `Read a data folder, a partition's folder or one file of Winnow or Apache Kafka,
and check every checksum. Nothing is changed, and no value is printed.
The status is 1 if anything is damaged.

With --key, list every record of that key in every file, compressed and
left-over ones too. The status is then 1 if the key is nowhere.`,
		Example: `  winnow inspect winnow-data
  winnow inspect winnow-data/users-0/00000000000000000000.log
  winnow inspect /var/lib/kafka --key u1`,
		Args: arguments("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("key") {
				return searchFiles(cmd, args[0], key, isHex, asJSON)
			}
			if isHex {
				return usagef("--hex needs --key")
			}
			report, err := inspect.Path(cmd.Context(), args[0], inspect.Options{FS: vfs.OS, Batches: batches})
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd, report)
			default:
				err = printInspection(cmd, report, batches)
			}
			if err == nil && !report.OK {
				return errNo
			}
			return err
		},
	}
	cmd.Flags().StringVar(&key, "key", "", "find this key")
	cmd.Flags().BoolVar(&isHex, "hex", false, "the key is written in hex")
	cmd.Flags().BoolVar(&batches, "batches", false, "list the batches of every segment")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("key", "batches")
	return cmd
}

func searchFiles(cmd *cobra.Command, path, text string, isHex, asJSON bool) error {
	key, err := keyBytes(text, isHex)
	if err != nil {
		return err
	}
	search, err := inspect.Key(cmd.Context(), vfs.OS, path, key)
	switch {
	case err != nil:
	case asJSON:
		err = printJSON(cmd, search)
	default:
		err = printSearch(cmd, search)
	}
	if err == nil && !search.Found {
		return errNo
	}
	return err
}

func printSearch(cmd *cobra.Command, search inspect.Search) error {
	if search.DamagedBytes > 0 {
		notef(cmd, "Warning: %s could not be decoded, and may hide the key.", words.Count(search.DamagedBytes, "damaged byte"))
	}
	if len(search.Unreadable) > 0 {
		notef(cmd, "Warning: %s could not be read, and may hold the key.", printable(words.List(search.Unreadable)))
	}
	if search.UnlistedMatches > 0 {
		notef(cmd, "Only the first %s are listed.", words.Count(len(search.Matches), "record"))
	}
	if !search.Found {
		printf(cmd, "The key is in none of %s.\n", words.Count(search.Files, "file"))
		return nil
	}
	table := newTable(cmd, "FILE", "OFFSET", "HOLDS", "TIMESTAMP")
	for _, m := range search.Matches {
		switch m.Type {
		case "bytes":
			table.row(m.File, "-", "the same bytes, outside any record", "-")
		case "tombstone":
			table.row(m.File, m.Offset, "a tombstone", fileTime(m.TimestampMs))
		default:
			table.row(m.File, m.Offset, "a value of "+words.Count(m.ValueBytes, "byte"), fileTime(m.TimestampMs))
		}
	}
	return table.flush()
}

func fileTime(ms int64) string {
	if ms <= 0 {
		return "-"
	}
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")
}

func printInspection(cmd *cobra.Command, report inspect.Report, batches bool) error {
	var err error
	switch report.Kind {
	case inspect.TableFile:
		return printFileTable(cmd, report.Table)
	case inspect.DataFolder:
		err = printFolder(cmd, report)
	default:
		err = printSegmentFiles(cmd, report.Partitions[0])
	}
	if report.UnlistedBatches > 0 {
		notef(cmd, "Only the first %s batches are listed.", words.Number(inspect.MaxListed))
	}
	damage := slices.Clone(report.Faults)
	for _, p := range report.Partitions {
		for _, s := range p.Segments {
			if err == nil && len(s.Batches) > 0 {
				if printf(cmd, "\n"); batches {
					printf(cmd, "%s/%s\n", printable(p.Name), printable(s.File))
				}
				err = printBatches(cmd, s.Batches)
			}
			for _, d := range s.Damage {
				damage = append(damage, describeDamage(p.Name+"/"+s.File, d))
			}
		}
	}
	if printf(cmd, "\n"); damage == nil {
		damage = []string{"All checksums are good."}
	}
	printSentences(cmd, "", damage)
	return err
}

func describeDamage(file string, d inspect.Damage) string {
	if d.NextOffset < 0 {
		return fmt.Sprintf("%s is damaged or torn at its end: %s at position %d, from offset %d.", file, words.Count(d.Bytes, "byte"), d.Position, d.FirstOffset)
	}
	return fmt.Sprintf("%s is damaged: %s at position %d, offsets %d to %d.", file, words.Count(d.Bytes, "byte"), d.Position, d.FirstOffset, d.NextOffset-1)
}

func printFolder(cmd *cobra.Command, report inspect.Report) error {
	if f := report.Folder; f != nil {
		owner := "Kafka"
		if f.FormatVersion > 0 {
			owner = fmt.Sprintf("Winnow (format %d)", f.FormatVersion)
		}
		printf(cmd, "A folder of %s: node %d of cluster %s.\n\n", owner, f.NodeID, printable(f.ClusterID))
	}
	table := newTable(cmd, "PARTITION", "START", "END", "SEGMENTS", "BYTES", "RECORDS", "TOMBSTONES", "FIRST HORIZON")
	for _, p := range report.Partitions {
		table.row(p.Name, p.StartOffset, p.EndOffset, len(p.Segments), p.Bytes, p.Records, p.Tombstones, fileTime(p.HorizonMs))
	}
	return table.flush()
}

func printSegmentFiles(cmd *cobra.Command, p inspect.Partition) error {
	table := newTable(cmd, "SEGMENT", "END", "BYTES", "BATCHES", "RECORDS", "TOMBSTONES", "FIRST HORIZON", "NEWEST RECORD", "INDEX")
	for _, s := range p.Segments {
		table.row(s.File, s.EndOffset, s.Bytes, s.BatchCount, s.Records, s.Tombstones, fileTime(s.HorizonMs), fileTime(s.MaxTimestampMs), s.Index)
	}
	return table.flush()
}

func printBatches(cmd *cobra.Command, batches []inspect.Batch) error {
	table := newTable(cmd, "POSITION", "OFFSETS", "TYPE", "RECORDS", "TOMBSTONES", "CODEC", "EPOCH", "PRODUCER", "NEWEST RECORD", "HORIZON", "CHECKSUM")
	for _, b := range batches {
		producer := "-"
		if b.ProducerID >= 0 {
			producer = fmt.Sprintf("%d/%d", b.ProducerID, b.ProducerEpoch)
		}
		table.row(b.Position, fmt.Sprintf("%d-%d", b.BaseOffset, b.LastOffset), b.Type, b.Records, b.Tombstones, b.Codec,
			b.LeaderEpoch, producer, fileTime(b.MaxTimestampMs), fileTime(b.HorizonMs), fmt.Sprintf("%08x", b.Checksum))
	}
	return table.flush()
}

func printFileTable(cmd *cobra.Command, content *storage.Table) error {
	var headings []any
	for _, column := range content.Columns {
		headings = append(headings, strings.ToUpper(strings.ReplaceAll(column, "_", " ")))
	}
	table := newTable(cmd, headings...)
	for _, numbers := range content.Rows {
		cells := make([]any, len(numbers))
		for i, n := range numbers {
			cells[i] = n
		}
		table.row(cells...)
	}
	return table.flush()
}
