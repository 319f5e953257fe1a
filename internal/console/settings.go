package console

import (
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/admin"
)

// Beside the input named after a setting, the form has these, with its name appended.
const (
	// wasPrefix holds the value that the page showed. Only what differs from it
	// is saved, so one person's form does not undo another's change.
	wasPrefix = "was:"
	// resetPrefix drops the override.
	resetPrefix = "reset:"
	// pinPrefix makes an override of the inherited value.
	pinPrefix = "pin:"
)

type choice struct{ Value, Label string }

var policyChoices = []choice{
	{"delete", "Delete: drop old records"},
	{"compact", "Compact: keep each key's latest"},
	{"compact,delete", "Compact and delete"},
}

type settingsPage struct {
	Cleanup, Other []settingRow
	// OtherOpen unfolds the other settings, when one of them was edited.
	OtherOpen bool
	// TopicID is empty for the cluster's defaults.
	TopicID string
	// Review is set once a change has been checked and awaits saving.
	Review *settingsReview
}

type settingRow struct {
	admin.Setting
	Options             []choice
	Typed, Was, Problem string
	Reset, Pin          bool
	// CanPin is false for the cluster's defaults, which inherit from no live value.
	CanPin bool
}

func (c *Console) settings(r *request) (page, error) { return c.settingsPage(r, settingsPage{}) }

func (c *Console) settingsPage(r *request, data settingsPage) (page, error) {
	settings, err := c.admin.Settings(r.Context(), r.who, r.topic)
	if err != nil {
		return page{}, err
	}
	for _, setting := range settings {
		row := newSettingRow(setting, r.form)
		row.CanPin = r.topic != "" && setting.Cleanup
		if setting.Cleanup {
			data.Cleanup = append(data.Cleanup, row)
			continue
		}
		data.Other = append(data.Other, row)
		data.OtherOpen = data.OtherOpen || row.Typed != row.Was || row.Reset || row.Problem != ""
	}
	if r.topic == "" {
		return page{Template: "settings", Title: "Advanced configuration", Section: "settings", Data: data}, nil
	}
	id, err := c.admin.TopicID(r.who, r.topic)
	data.TopicID = id.String()
	return r.tab("settings", "settings", data), err
}

func newSettingRow(s admin.Setting, f *form) settingRow {
	row := settingRow{
		Setting: s, Was: s.Human, Problem: f.Problem(s.Name),
		Reset: f.Value(resetPrefix+s.Name) != "", Pin: f.Value(pinPrefix+s.Name) != "",
	}
	if strings.HasSuffix(s.Name, "cleanup.policy") {
		row.Options = append(slices.Clone(policyChoices), choice{"", "Keep everything"})
		row.Was = strings.Join(slices.Sorted(strings.SplitSeq(s.Value, ",")), ",")
	} else if !s.List {
		for _, value := range s.Choices {
			row.Options = append(row.Options, choice{value, value})
		}
	}
	row.Typed = row.Was
	if f.values.Has(wasPrefix + s.Name) {
		row.Typed, row.Was = f.Value(s.Name), f.Value(wasPrefix+s.Name)
	}
	return row
}
