package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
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
	input              eraseKeys
	allowNoMatch       bool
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

The keys of a file are counted first. The lines that match nothing are named,
and if none matches, no receipt is made.

Without --yes it asks, and refuses where it cannot ask. It waits until the
receipt is complete (status 0), is blocked, as by a broker that is down (status
1), or ends incomplete because a disk left the cluster unchecked (status 1). The
erasure goes on by itself whether or not the command waits.`,
		Example: `  winnow erase users --key u-1042 --reference DSR-2291 --yes
  winnow erase --pattern 'orders\..*' --keys-file leavers.txt --dry-run
  winnow erase orders --keys-file people.csv --column customer_id`,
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
	o.input.addFlags(cmd)
	flags.BoolVar(&o.allowNoMatch, "allow-no-match", false, "make a receipt even if no key of the file has a record")
	flags.StringVar(&o.pattern, "pattern", "", "erase in every topic whose whole name matches this regular `expression`")
	flags.StringVar(&o.reference, "reference", "", "your own `text` for the receipt, which keeps it for ever")
	flags.BoolVar(&o.noTombstone, "no-tombstone", false, "write no tombstones, so that the key goes at once and consumers are not told")
	flags.BoolVar(&o.dryRun, "dry-run", false, "count the records and change nothing")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.noWait, "no-wait", false, "print the pending receipt at once, with status 0")
	flags.BoolVar(&o.waitForAll, "wait", false, "keep waiting while it is blocked, as by a broker that is down")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	return cmd
}

func (o *eraseOptions) erase(cmd *cobra.Command, args []string) error {
	if (len(args) == 0) == (o.pattern == "") {
		return usagef("give either TOPIC or --pattern")
	}
	keys, err := o.input.read(cmd)
	if err != nil {
		return err
	}
	body := httpapi.Erasure{Topic: strings.Join(args, ""), Pattern: o.pattern, Reference: o.reference, NoTombstone: o.noTombstone}
	body.Confirm = cmp.Or(body.Topic, body.Pattern)
	for _, key := range keys {
		body.KeysBase64 = append(body.KeysBase64, base64.StdEncoding.EncodeToString(key))
	}
	api, err := o.findAPI(cmd.Context())
	if err != nil {
		return err
	}
	if o.dryRun {
		return o.printDryRun(cmd, api, body)
	}
	estimate, err := o.review(cmd, api, body)
	if err != nil {
		return err
	}
	body.TopicIDs = estimate.TopicIDs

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
	return o.report(cmd, receipt, estimate)
}

func dryRun(ctx context.Context, api *apiClient, body httpapi.Erasure) (estimate erase.Estimate, err error) {
	err = api.call(ctx, http.MethodPost, "/erasures/dry-run", body, &estimate)
	return estimate, err
}

func (o *eraseOptions) printDryRun(cmd *cobra.Command, api *apiClient, body httpapi.Erasure) error {
	estimate, err := dryRun(cmd.Context(), api, body)
	if err != nil {
		return err
	}
	defer o.input.noteUnmatched(cmd, estimate)
	if o.json {
		return printJSON(cmd, struct {
			erase.Estimate
			UnmatchedLines []int `json:"unmatched_lines,omitempty"`
		}{estimate, o.input.file.UnmatchedLines(estimate)})
	}
	printf(cmd, "This would erase %s. Nothing was changed.\n", describeEstimate(estimate))
	printSentences(cmd, "", estimate.Unread)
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

// describeEstimate names every topic, since those are what the user agrees to.
func describeEstimate(e erase.Estimate) string {
	return fmt.Sprintf("%s from %s (%s of %s found)",
		words.Count(e.Records, "record"), strings.Join(e.Topics, ", "), words.Number(e.KeysFound), words.Count(e.Keys, "key"))
}

// review makes a dry run if there is a question to ask or a file to check, and
// fails unless the erasure is to go ahead. Without a dry run, the estimate is zero.
func (o *eraseOptions) review(cmd *cobra.Command, api *apiClient, body httpapi.Erasure) (erase.Estimate, error) {
	switch {
	case o.yes && len(o.input.file.Keys) == 0:
		return erase.Estimate{}, nil
	case !o.yes && !isTerminal(cmd.InOrStdin()):
		return erase.Estimate{}, errNoTerminal
	}
	estimate, err := dryRun(cmd.Context(), api, body)
	switch uncounted := o.yes && errors.Is(err, errUnavailable); {
	case uncounted && o.allowNoMatch:
		notef(cmd, "Warning: the lines that match nothing are not known: %s.", printable(err.Error()))
		return erase.Estimate{}, nil
	case uncounted:
		return estimate, fmt.Errorf("%w; nothing was erased: add --allow-no-match to order the erasure without counting first", err)
	case err != nil:
		return estimate, err
	case o.input.noneInFileMatches(estimate) && !o.allowNoMatch:
		return estimate, o.input.explainNoMatch(estimate)
	case o.yes:
		return estimate, nil
	}
	o.input.noteUnmatched(cmd, estimate)
	for _, unread := range estimate.Unread {
		notef(cmd, "%s", unread)
	}
	return estimate, confirm(cmd, "This erases "+describeEstimate(estimate)+". It cannot be undone.", body.Confirm)
}

// report prints the receipt, and fails unless it is complete or was not waited for.
func (o *eraseOptions) report(cmd *cobra.Command, receipt erase.Receipt, estimate erase.Estimate) error {
	var err error
	if o.json {
		err = printJSON(cmd, struct {
			erase.Receipt
			UnmatchedLines []int `json:"unmatched_lines,omitempty"`
		}{receipt, o.input.file.UnmatchedLines(estimate)})
	} else {
		err = printReceipt(cmd, receipt)
	}
	// A partition that has no fence has not been searched.
	searched := !slices.ContainsFunc(receipt.Partitions, func(p erase.PartitionReceipt) bool { return p.Fence == nil })
	if estimate.Keys == 0 && searched {
		estimate = erase.Estimate{Keys: receipt.Keys, KeysFound: receipt.KeysFound}
	}
	if o.yes {
		o.input.noteUnmatched(cmd, estimate)
	}
	switch {
	case err != nil || o.noWait || receipt.State == erase.Complete:
		return err
	case receipt.State == erase.Incomplete:
		notef(cmd, "The erasure is incomplete: the records may still be on a disk that %s had. Destroy or wipe it.",
			words.Numbered("broker", receipt.UncheckedBrokers))
	default:
		notef(cmd, "The erasure is not complete, and goes on by itself. See it with: winnow receipts %s", receipt.ID)
	}
	return errNo
}

// follow updates receipt until there is no more to wait for. If its broker goes
// away it finds another, or the same one after a restart.
func (o *eraseOptions) follow(cmd *cobra.Command, api *apiClient, receipt *erase.Receipt) error {
	ctx, bar := cmd.Context(), newProgress(cmd)
	defer bar.clear()
	began := time.Now()
	answered, moving := began, began
	for receipt.State == erase.Pending && (o.waitForAll || answered.Sub(moving) < blockedPatience) {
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
