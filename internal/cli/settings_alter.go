package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
)

// clusterName is typed to confirm a change of the cluster's defaults.
const clusterName = "cluster"

// settingsChange holds values as the protocol takes them.
type settingsChange struct {
	target target
	set    config.Values
	reset  []string
}

// alterSettings applies all changes or none, and returns the values that result.
// Unless yes is set, it asks before a change that deletes data now.
func (s *session) alterSettings(cmd *cobra.Command, t target, typed config.Values, reset []string, yes bool) ([]setting, error) {
	ctx := cmd.Context()
	set, err := fromHuman(t.scope, typed)
	if err != nil {
		return nil, err
	}
	for _, name := range reset {
		if err := s.checkResettable(ctx, t, name); err != nil {
			return nil, err
		}
	}
	change := settingsChange{target: t, set: set, reset: reset}
	if !yes {
		if err := s.confirmLosses(cmd, change); err != nil {
			return nil, err
		}
	}
	if err := s.send(ctx, change, false); err != nil {
		return nil, err
	}
	return s.awaitSettings(ctx, t, set, reset), nil
}

func (c settingsChange) request() *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.target.resourceType(), ResourceName: c.target.name}
	type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig
	for name, value := range c.set {
		resource.Configs = append(resource.Configs, edit{Name: name, Value: &value})
	}
	for _, name := range c.reset {
		resource.Configs = append(resource.Configs, edit{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	return request
}

func (s *session) send(ctx context.Context, change settingsChange, validateOnly bool) error {
	request := change.request()
	request.ValidateOnly = validateOnly
	response, err := request.RequestWith(ctx, s.kafka)
	if err != nil {
		return err
	}
	for _, result := range response.Resources {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return refusal(change.target.String(), err, text(result.ErrorMessage))
		}
	}
	return nil
}

// confirmLosses returns nil if the change deletes nothing now, or the user agrees to what it deletes.
func (s *session) confirmLosses(cmd *cobra.Command, change settingsChange) error {
	ctx := cmd.Context()
	// Nobody should be asked about a change that the broker would refuse.
	if err := s.send(ctx, change, true); err != nil {
		return err
	}
	reached, err := s.reach(ctx, change)
	if err != nil {
		return fmt.Errorf("cannot tell what the change would delete (--yes makes it all the same): %w", err)
	}
	losses := s.losses(ctx, change, reached)
	if ctx.Err() != nil || len(losses) == 0 {
		return ctx.Err()
	}
	for _, sentence := range losses {
		notef(cmd, "%s", printable(sentence))
	}
	name := change.target.name
	switch change.target.scope {
	case config.ScopeCluster:
		name = clusterName
	case config.ScopeBroker:
		name = change.target.String()
	}
	if err := confirm(cmd, "Changing the settings back does not bring records back.", name); err != nil {
		return err
	}
	now, err := s.reach(uncached(ctx), change)
	if err == nil && !now.equal(reached) {
		return errors.New("the topics or their settings have changed since the question, so nothing was changed")
	}
	return err
}

// checkResettable catches a misspelt name, which a broker would reset without a word.
func (s *session) checkResettable(ctx context.Context, t target, name string) error {
	if err := checkScope(t.scope, name); err != nil || t.scope.Find(name) != nil {
		return err
	}
	// It may be one that only Kafka has. A user who may not look gets the benefit of the doubt.
	settings, err := s.settings(ctx, t)
	if _, listed := findSetting(settings, name); err == nil && !listed {
		return fmt.Errorf("there is no setting %s for %s", name, t)
	}
	return nil
}

// awaitSettings gives a change a moment to reach the broker that describes it.
// The change has been made, so nothing that goes wrong here is a failure.
func (s *session) awaitSettings(ctx context.Context, t target, set config.Values, reset []string) []setting {
	changed := []setting{}
	for began := time.Now(); time.Since(began) < time.Second; {
		settings, err := s.effectiveSettings(ctx, t)
		if err != nil {
			break
		}
		changed = slices.DeleteFunc(settings, func(s setting) bool {
			_, isSet := set[s.Name]
			return !isSet && !slices.Contains(reset, s.Name)
		})
		if !slices.ContainsFunc(changed, func(s setting) bool {
			value, isSet := set[s.Name]
			return isSet != (s.Source == t.source()) || isSet && s.Value != nil && *s.Value != value
		}) {
			break
		}
		if pause(ctx, began) != nil {
			break
		}
	}
	return changed
}
