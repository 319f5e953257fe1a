package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/sheet"
	"github.com/winnow/winnow/internal/words"
)

// eraseKeys is the keys that erase is given, on the command line and in a file.
type eraseKeys struct {
	typed           []string
	path, column    string
	hex, keepSpaces bool

	file erase.KeyList
}

func (k *eraseKeys) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&k.typed, "key", nil, "a `key` to erase; may be repeated")
	flags.StringVar(&k.path, "keys-file", "", "a `file` with one key on each line, or - for standard input")
	flags.StringVar(&k.column, "column", "", "the file is CSV, and the keys are in the column of this `name`")
	flags.BoolVar(&k.hex, "hex", false, "the keys are in hexadecimal")
	flags.BoolVar(&k.keepSpaces, "keep-spaces", false, "white space around a key is part of it")
	cmd.MarkFlagsOneRequired("key", "keys-file")
	cmd.MarkFlagsMutuallyExclusive("hex", "keep-spaces")
}

func (k *eraseKeys) format() erase.KeyFormat {
	switch {
	case k.hex:
		return erase.Hex
	case k.keepSpaces:
		return erase.TextWithSpaces
	}
	return erase.Text
}

// read returns the file's keys first, as KeyList.UnmatchedLines expects.
func (k *eraseKeys) read(cmd *cobra.Command) ([][]byte, error) {
	hasFile, hasColumn := cmd.Flags().Changed("keys-file"), cmd.Flags().Changed("column")
	switch {
	case hasColumn && !hasFile:
		return nil, usagef("--column needs --keys-file")
	case hasColumn && strings.TrimSpace(k.column) == "":
		return nil, usagef("--column is empty")
	}
	var typed [][]byte
	for _, text := range k.typed {
		if text == "" {
			return nil, usagef("--key is empty")
		}
		key, err := erase.ParseKey([]byte(text), k.format())
		if err != nil {
			return nil, usagef("--key %w", withKeysHint(err))
		}
		typed = append(typed, key)
	}
	if !hasFile {
		return typed, nil
	}
	input, err := openInput(cmd, k.path)
	if err != nil {
		return nil, err
	}
	err = errors.Join(withKeysHint(k.readFile(input)), input.Close())
	if err != nil {
		return nil, fmt.Errorf("keys file %s: %w", k.path, err)
	}
	return slices.Concat(k.file.Keys, typed), nil
}

func (k *eraseKeys) readFile(input io.Reader) (err error) {
	extension := strings.ToLower(filepath.Ext(k.path))
	if k.column == "" && (extension == ".csv" || extension == ".tsv") {
		if input, err = sheet.CheckPlain(input); err != nil {
			return err
		}
	}
	k.file, err = erase.ReadKeys(input, k.column, k.format())
	return err
}

func withKeysHint(err error) error {
	switch {
	case errors.Is(err, erase.ErrSpaces):
		return fmt.Errorf("%w: remove it, or add --keep-spaces if it is part of the key", err)
	case errors.Is(err, sheet.ErrNotPlain):
		return fmt.Errorf("%w; name the keys' column with --column, or if each whole line is a key, rename the file to .txt", err)
	}
	return err
}

func (k *eraseKeys) noneInFileMatches(estimate erase.Estimate) bool {
	inFile := len(k.file.Keys)
	return inFile > 0 && len(estimate.Unread) == 0 && (estimate.KeysFound == 0 || len(k.file.UnmatchedLines(estimate)) == inFile)
}

func (k *eraseKeys) explainNoMatch(estimate erase.Estimate) error {
	advice := "check that --column names the keys"
	if k.column == "" {
		advice = "if the file has columns, name the keys' with --column"
	}
	return fmt.Errorf("no key of %s has a record in %s, so no receipt was made; a key matches byte for byte: %s, "+
		"or add --allow-no-match for a receipt all the same", k.fileName(), words.List(estimate.Topics), advice)
}

func (k *eraseKeys) fileName() string {
	if k.path == "-" {
		return "standard input"
	}
	return k.path
}

// noteUnmatched speaks up because a misspelt key erases nothing. It names lines,
// and not keys, since what a job prints is often kept.
func (k *eraseKeys) noteUnmatched(cmd *cobra.Command, estimate erase.Estimate) {
	if estimate.KeysFound == estimate.Keys {
		return
	}
	notef(cmd, "Warning: %s of %s had no record. A key matches byte for byte, letter case and quotes included.",
		words.Number(estimate.Keys-estimate.KeysFound), words.Count(estimate.Keys, "key"))
	if lines := k.file.UnmatchedLines(estimate); len(lines) > 0 {
		notef(cmd, "Nothing matched %s of %s.", words.Lines(lines), printable(k.fileName()))
	}
}
