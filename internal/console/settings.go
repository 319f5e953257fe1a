package console

import (
	"cmp"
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

// clusterName is typed to confirm a change of the defaults that deletes data.
const clusterName = "cluster"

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
	// Preview is set once a change has been checked and awaits saving.
	Preview *admin.Preview
	// Pending repeats the checked change in hidden fields.
	Pending map[string]string
	// Confirm is the name to type before saving, or "" if no data would go.
	Confirm string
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
	return r.tab("settings", "settings", data), nil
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

// changeSettings first shows what a change would do, and saves it when asked again.
func (c *Console) changeSettings(r *request) (page, error) {
	f := r.form
	change, pending := typedChange(f)
	if len(pending) == 0 {
		f.reject("", "Nothing was changed.")
		return c.settings(r)
	}
	preview, err := c.admin.PreviewSettings(r.Context(), r.who, r.topic, change)
	if f.blame("", err) {
		return c.settings(r)
	}
	data := settingsPage{Preview: &preview, Pending: pending}
	// What a silent broker would delete is not in the preview.
	if slices.ContainsFunc(preview.Topics, losesData) || len(preview.Unreachable) > 0 {
		data.Confirm = cmp.Or(r.topic, clusterName)
	}
	if f.Value("action") != "save" || (data.Confirm != "" && !f.confirmed("confirm", data.Confirm)) ||
		f.blame("", c.admin.AlterSettings(r.Context(), r.who, r.topic, change)) {
		return c.settingsPage(r, data)
	}
	return redirect(r.URL.EscapedPath() + "?done=saved")
}

func losesData(effect admin.TopicEffect) bool { return effect.Records > 0 || effect.StartsCompacting }

// typedChange returns the change that the form asks for, and the fields that say so.
func typedChange(f *form) (admin.Change, map[string]string) {
	change, fields := admin.Change{Set: map[string]string{}}, map[string]string{}
	for field := range f.values {
		name, ok := strings.CutPrefix(field, wasPrefix)
		switch {
		case !ok:
			continue
		case f.Value(resetPrefix+name) != "":
			change.Reset = append(change.Reset, name)
		case f.text(name) != f.Value(field) || f.Value(pinPrefix+name) != "":
			change.Set[name] = f.text(name)
		default:
			continue
		}
		for _, prefix := range []string{"", wasPrefix, resetPrefix, pinPrefix} {
			fields[prefix+name] = f.Value(prefix + name)
		}
	}
	return change, fields
}
