package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
)

// clusterName is typed to confirm a change of the defaults that deletes data.
const clusterName = "cluster"

var (
	errStaleReview = errcode.New(kerr.InvalidRequest,
		"the form, or what it would do, has changed since its review, so nothing was saved; check this new review, and save again")
	errUnconfirmed = errors.New("the change is not confirmed")
)

// settingsReview is what a change would do.
type settingsReview struct {
	admin.Preview
	// HidesTopics says that the change may reach topics that the user cannot see.
	HidesTopics bool
	// LosesHistory says, by topic, that overwritten values could go.
	LosesHistory map[string]bool
	// Confirm is the name to type before saving, or "" if no data would go.
	Confirm     string
	Fingerprint string
}

// Partial reports whether data could go that the review does not count.
func (r *settingsReview) Partial() bool { return r.HidesTopics || len(r.Unreachable) > 0 }

// changeSettings first shows what a change would do, and saves it when asked again.
// The review and the settings are one form, so the change is what the page shows.
func (c *Console) changeSettings(r *request) (page, error) {
	f := r.form
	change := typedChange(f)
	if len(change.Set)+len(change.Reset) == 0 {
		f.reject("", "Nothing was changed.")
		return c.settings(r)
	}
	var refusal error
	if f.Value("action") == "save" {
		var saved page
		saved, refusal = c.act(r, func(ctx context.Context) (page, error) { return c.saveSettings(ctx, r, change) })
		if refusal == nil {
			return saved, nil
		}
	}
	review, err := c.reviewSettings(r.Context(), r, change)
	if f.blame("", err) {
		return c.settings(r)
	}
	if errors.Is(refusal, errUnconfirmed) {
		f.confirmed("confirm", review.Confirm)
	} else {
		f.unconfirm("confirm")
		f.blame("", refusal)
	}
	return c.settingsPage(r, settingsPage{Review: review})
}

func (c *Console) saveSettings(ctx context.Context, r *request, change admin.Change) (page, error) {
	review, err := c.reviewSettings(ctx, r, change)
	switch {
	case err != nil:
		return page{}, err
	case review.Fingerprint != r.form.Value(reviewField):
		return page{}, errStaleReview
	case review.Confirm != "" && review.Confirm != r.form.text("confirm"):
		return page{}, errUnconfirmed
	}
	return page{redirect: r.URL.EscapedPath() + "?done=saved"}, c.admin.AlterSettings(ctx, r.who, r.topic, change)
}

func (c *Console) reviewSettings(ctx context.Context, r *request, change admin.Change) (*settingsReview, error) {
	preview, err := c.admin.PreviewSettings(ctx, r.who, r.topic, change)
	if err != nil {
		return nil, err
	}
	review := &settingsReview{Preview: preview, LosesHistory: map[string]bool{}}
	review.HidesTopics = r.topic == "" && c.admin.HidesTopics(r.who)
	mayDelete := review.Partial()
	// The counts are left out, because they move with every write and with the clock.
	shown := []any{change, review.Partial()}
	for _, effect := range preview.Topics {
		id, err := c.admin.TopicID(r.who, effect.Topic)
		if err != nil {
			return nil, err
		}
		history, err := c.losesHistory(ctx, r, effect)
		if err != nil {
			return nil, err
		}
		review.LosesHistory[effect.Topic] = history
		mayDelete = mayDelete || history || effect.Records > 0
		shown = append(shown, id, effect.Changes, history, effect.Records > 0)
	}
	if mayDelete {
		review.Confirm = cmp.Or(r.topic, clusterName)
	}
	review.Fingerprint = fingerprint(shown...)
	return review, nil
}

// losesHistory reports whether compaction could take overwritten values that it now leaves.
func (c *Console) losesHistory(ctx context.Context, r *request, effect admin.TopicEffect) (bool, error) {
	lowersLag := slices.ContainsFunc(effect.Changes, func(change admin.ValueChange) bool {
		fromMs, _ := config.ParseDurationMs(change.From)
		toMs, _ := config.ParseDurationMs(change.To)
		return change.Name == config.MinCompactionLagMs.Name && toMs < fromMs
	})
	if effect.StartsCompacting || !lowersLag {
		return effect.StartsCompacting, nil
	}
	settings, err := c.admin.Settings(ctx, r.who, effect.Topic)
	return slices.ContainsFunc(settings, func(setting admin.Setting) bool {
		return setting.Name == config.CleanupPolicy.Name && strings.Contains(setting.Value, "compact")
	}), err
}

// typedChange returns the change that the form asks for.
func typedChange(f *form) admin.Change {
	change := admin.Change{Set: map[string]string{}}
	for field := range f.values {
		name, ok := strings.CutPrefix(field, wasPrefix)
		switch {
		case !ok:
		case f.Value(resetPrefix+name) != "":
			change.Reset = append(change.Reset, name)
		case f.text(name) != f.Value(field) || f.Value(pinPrefix+name) != "":
			change.Set[name] = f.text(name)
		}
	}
	slices.Sort(change.Reset)
	return change
}
