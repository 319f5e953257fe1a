package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/httpapi"
	"github.com/winnow/winnow/internal/words"
)

const (
	// blockedPatience rides out a failover before an erasure is reported as pending.
	blockedPatience = 5 * time.Second
	// lostPatience is how long a waiting erase looks for a broker that answers.
	lostPatience = 2 * time.Minute
)

type eraseOptions struct {
	online
	keys               []string
	keysFile           string
	hex, keepSpaces    bool
	pattern            string
	reference          string
	noTombstone        bool
	dryRun, yes        bool
	noWait, waitForAll bool
}

func newEraseCommand() *cobra.Command {
	var o eraseOptions
	cmd := &cobra.Command{
		Use:   "erase [TOPIC]",
		Short: "Remove every record of some keys, and print a receipt",
		Long: `Remove every record of some keys from every replica, and print a receipt.

It works under any cleanup policy, in every partition. Other records keep their
offsets and bytes. On a compacted topic it first writes tombstones, so that
consumers learn of the deletion; a tombstone holds its key until it expires.

Without --yes it asks, and refuses where it cannot ask. It waits until the
receipt is complete (status 0) or is blocked, as by a broker that is down
(status 1). The erasure goes on by itself whether or not the command waits.`,
		Example: `  winnow erase users --key u-1042 --reference DSR-2291 --yes
  winnow erase --pattern 'orders\..*' --keys-file leavers.txt --dry-run`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("too many arguments: give each key after a --key of its own, and several topics with --pattern")
			}
			return arguments("[TOPIC]")(cmd, args)
		},
		RunE: o.erase,
	}
	flags := cmd.Flags()
	o.addFlags(flags)
	flags.StringArrayVar(&o.keys, "key", nil, "a `key` to erase; may be repeated")
	flags.StringVar(&o.keysFile, "keys-file", "", "a `file` with one key on each line, or - for standard input")
	flags.BoolVar(&o.hex, "hex", false, "the keys are in hexadecimal")
	flags.BoolVar(&o.keepSpaces, "keep-spaces", false, "white space around a key is part of it")
	flags.StringVar(&o.pattern, "pattern", "", "erase in every topic whose whole name matches this regular `expression`")
	flags.StringVar(&o.reference, "reference", "", "your own `text` for the receipt, which keeps it for ever")
	flags.BoolVar(&o.noTombstone, "no-tombstone", false, "write no tombstones, so that the key goes at once and consumers are not told")
	flags.BoolVar(&o.dryRun, "dry-run", false, "count the records and change nothing")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.noWait, "no-wait", false, "print the pending receipt at once, with status 0")
	flags.BoolVar(&o.waitForAll, "wait", false, "keep waiting while it is blocked, as by a broker that is down")
	cmd.MarkFlagsOneRequired("key", "keys-file")
	cmd.MarkFlagsMutuallyExclusive("hex", "keep-spaces")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	return cmd
}

func (o *eraseOptions) erase(cmd *cobra.Command, args []string) error {
	if (len(args) == 0) == (o.pattern == "") {
		return usagef("give either TOPIC or --pattern")
	}
	body := httpapi.Erasure{Topic: strings.Join(args, ""), Pattern: o.pattern, Reference: o.reference, NoTombstone: o.noTombstone}
	keys, err := o.readKeys(cmd)
	if err != nil {
		return err
	}
	for _, key := range keys {
		body.KeysBase64 = append(body.KeysBase64, base64.StdEncoding.EncodeToString(key))
	}
	api, err := o.findAPI(cmd.Context())
	if err != nil {
		return err
	}
	if o.dryRun {
		return o.count(cmd, api, body)
	}
	if body.Confirm = cmp.Or(body.Topic, body.Pattern); !o.yes {
		if err := askToErase(cmd, api, body); err != nil {
			return err
		}
	}

	var receipt erase.Receipt
	if err := api.call(cmd.Context(), http.MethodPost, "/erasures", body, &receipt); err != nil {
		return err
	}
	if !o.noWait {
		if err := o.follow(cmd, api, &receipt); err != nil {
			notef(cmd, "The erasure goes on. See it with: winnow receipts %s", receipt.ID)
			return err
		}
	}
	switch err := o.printReceipt(cmd, receipt); {
	case err != nil || o.noWait:
		return err
	case receipt.State == erase.Complete:
		noteMissingKeys(cmd, receipt.KeysFound, receipt.Keys)
		return nil
	}
	notef(cmd, "The erasure is not complete, and goes on by itself. See it with: winnow receipts %s", receipt.ID)
	return errNo
}

// noteMissingKeys speaks up because a misspelt key erases nothing and fails nothing.
func noteMissingKeys(cmd *cobra.Command, found, keys int) {
	if found < keys {
		notef(cmd, "Warning: %s of %s had no record. A key matches byte for byte, letter case and quotes included.",
			words.Number(keys-found), words.Count(keys, "key"))
	}
}

func (o *eraseOptions) readKeys(cmd *cobra.Command) (keys [][]byte, err error) {
	format := erase.Text
	if o.hex {
		format = erase.Hex
	} else if o.keepSpaces {
		format = erase.TextWithSpaces
	}
	for _, text := range o.keys {
		if text == "" {
			return nil, usagef("--key is empty")
		}
		key, err := erase.ParseKey([]byte(text), format)
		if err != nil {
			return nil, usagef("--key %w", withSpacesHint(err))
		}
		keys = append(keys, key)
	}
	if !cmd.Flags().Changed("keys-file") {
		return keys, nil
	}
	input, err := openInput(cmd, o.keysFile)
	if err != nil {
		return nil, err
	}
	listed, err := erase.ParseKeys(input, format)
	if err = errors.Join(withSpacesHint(err), input.Close()); err != nil {
		return nil, fmt.Errorf("keys file %s: %w", o.keysFile, err)
	}
	return append(keys, listed...), nil
}

func withSpacesHint(err error) error {
	if errors.Is(err, erase.ErrSpaces) {
		return fmt.Errorf("%w: remove it, or add --keep-spaces if it is part of the key", err)
	}
	return err
}

// findAPI connects only to learn where the HTTP API is.
func (o *online) findAPI(ctx context.Context) (*apiClient, error) {
	s, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.api(ctx)
}

func (o *eraseOptions) count(cmd *cobra.Command, api *apiClient, body httpapi.Erasure) error {
	var estimate erase.Estimate
	if err := api.call(cmd.Context(), http.MethodPost, "/erasures/dry-run", body, &estimate); err != nil {
		return err
	}
	defer noteMissingKeys(cmd, estimate.KeysFound, estimate.Keys)
	if o.json {
		return printJSON(cmd, estimate)
	}
	printf(cmd, "This would erase %s. Nothing was changed.\n", describeEstimate(estimate))
	if len(estimate.Partitions) == 0 {
		return nil
	}
	printf(cmd, "\n")
	t := newTable(cmd, "TOPIC", "PARTITION", "RECORDS")
	for _, p := range estimate.Partitions {
		t.row(p.Topic, p.Partition, words.Number(p.Records))
	}
	return t.flush()
}

func describeEstimate(e erase.Estimate) string {
	return fmt.Sprintf("%s from %s (%s of %s found)",
		words.Count(e.Records, "record"), words.List(e.Topics), words.Number(e.KeysFound), words.Count(e.Keys, "key"))
}

func askToErase(cmd *cobra.Command, api *apiClient, body httpapi.Erasure) error {
	var estimate erase.Estimate
	if isTerminal(cmd.InOrStdin()) { // or else confirm refuses, and counting would be wasted
		if err := api.call(cmd.Context(), http.MethodPost, "/erasures/dry-run", body, &estimate); err != nil {
			return err
		}
	}
	return confirm(cmd, "This erases "+describeEstimate(estimate)+". It cannot be undone.", body.Confirm)
}

// follow updates receipt until there is no more to wait for. If its broker goes
// away it finds another, or the same one after a restart.
func (o *eraseOptions) follow(cmd *cobra.Command, api *apiClient, receipt *erase.Receipt) error {
	ctx, bar := cmd.Context(), newProgress(cmd)
	defer bar.clear()
	began := time.Now()
	answered, moving := began, began
	for receipt.State != erase.Complete && (o.waitForAll || answered.Sub(moving) < blockedPatience) {
		if err := pause(ctx, began); err != nil {
			return err
		}
		latest, err := fetchReceipt(ctx, api, receipt.ID)
		if err != nil {
			if ctx.Err() != nil || time.Since(answered) > lostPatience {
				return err
			}
			bar.show("Waiting for a broker to answer")
			if other, err := o.findAPI(ctx); err == nil {
				api = other
			}
			moving = time.Now()
			continue
		}
		if *receipt, answered = latest, time.Now(); !receipt.Blocked {
			moving = answered
		}
		if receipt.State == erase.Pending && time.Since(began) > quietSpell {
			bar.show("%s", describeProgress(*receipt))
		}
	}
	return nil
}

func describeProgress(receipt erase.Receipt) string {
	confirmed, total := receipt.Progress()
	text := fmt.Sprintf("Erasing: %d of %s confirmed", confirmed, words.Count(total, "replica"))
	for _, p := range receipt.Partitions {
		if p.WaitingFor != "" {
			return fmt.Sprintf("%s; %s-%d: %s", text, p.Topic, p.Partition, p.WaitingFor)
		}
	}
	return text
}
