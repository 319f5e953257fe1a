package httpapi

import "github.com/winnow/winnow/internal/admin"

// These serve a topic and, where the path names none, the cluster's defaults.

type settingsBody struct {
	Settings []admin.Setting `json:"settings"`
}

func (a *api) settings(r *request) (any, error) {
	settings, err := a.admin.Settings(r.ctx, r.who, r.topic())
	return settingsBody{settings}, err
}

func (a *api) alterSettings(r *request) (any, error) {
	var change admin.Change
	if err := r.decode(&change); err != nil {
		return nil, err
	}
	if err := a.admin.AlterSettings(r.ctx, r.who, r.topic(), change); err != nil {
		return nil, err
	}
	return a.settings(r)
}

func (a *api) previewSettings(r *request) (any, error) {
	var change admin.Change
	if err := r.decode(&change); err != nil {
		return nil, err
	}
	return a.admin.PreviewSettings(r.ctx, r.who, r.topic(), change)
}
