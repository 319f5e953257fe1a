package storage

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// Files of a data folder.
const (
	lockFile       = ".lock"
	formatFile     = "winnow.format"
	identityFile   = "meta.properties"
	cleanStopFile  = ".kafka_cleanshutdown"
	watermarksFile = "winnow.watermarks"
	seenFile       = "winnow.seen"
)

// doomedPattern matches the folders of deleted partitions, and none that a person would name.
var doomedPattern = regexp.MustCompile(`^[A-Z2-7]{26,}-delete$`)

func doomedName() string { return rand.Text() + "-delete" }

// Files of a partition.
const (
	topicIDFile    = "partition.metadata"
	epochsFile     = "leader-epoch-checkpoint"
	stateFile      = "winnow.state"
	checkpointFile = "winnow.cleaning"
	scratchFile    = "winnow.scratch" + vfs.TempSuffix
)

// Endings of the files that are named after a segment's base offset.
const (
	logExt         = ".log"
	offsetIndexExt = ".index"
	timeIndexExt   = ".timeindex"
	txnIndexExt    = ".txnindex"
	snapshotExt    = ".snapshot"
	summaryExt     = ".summary"
	keyIndexExt    = ".keyindex"
	// pendingExt marks a segment whose predecessor is not yet durable.
	pendingExt = ".log.pending"
	// cleanedExt marks the output of a rewrite that is not yet committed.
	cleanedExt = ".log.cleaned"
	// swapExt follows a second offset. The file replaces every segment whose
	// base is at least the first offset and at most the second.
	swapExt = ".swap"
)

// derivedExts are the files that describe a segment's content and go with it.
var derivedExts = []string{keyIndexExt, offsetIndexExt, timeIndexExt, txnIndexExt, summaryExt}

const offsetDigits = 20

func offsetName(offset batch.Offset, ext string) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, ext)
}

// SplitFileName splits the name of a segment's file into base offset and ending.
func SplitFileName(name string) (base batch.Offset, ext string, ok bool) {
	if len(name) <= offsetDigits || name[offsetDigits] != '.' {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return batch.Offset(n), name[offsetDigits:], err == nil
}

func belongsToLog(name string) bool {
	_, _, numbered := SplitFileName(name)
	return numbered || slices.Contains([]string{topicIDFile, epochsFile, stateFile, checkpointFile, scratchFile}, name)
}

// SplitFolderName returns the partition that a folder's name stands for.
func SplitFolderName(name string) (meta.TopicPartition, bool) {
	dash := strings.LastIndexByte(name, '-')
	n, err := strconv.ParseUint(name[dash+1:], 10, 31)
	if dash <= 0 || err != nil {
		return meta.TopicPartition{}, false
	}
	tp := meta.TopicPartition{Topic: name[:dash], Partition: int32(n)}
	return tp, tp.String() == name
}

func (l *Log) pathOf(name string) string { return filepath.Join(l.path, name) }

func (l *Log) pathAt(offset batch.Offset, ext string) string {
	return l.pathOf(offsetName(offset, ext))
}
