package httpapi

import (
	"net/http"

	"github.com/winnow/winnow/internal/admin"
)

func (a *api) explain(r *request) (any, error) { return a.admin.Explain(r.ctx, r.who, r.topic()) }

func (a *api) compact(r *request) (any, error) {
	compaction, err := a.admin.Compact(r.ctx, r.who, r.topic())
	if err == nil {
		r.response.Header().Set("Location", r.URL.EscapedPath()+"/"+compaction.ID)
	}
	return compaction, err
}

func (a *api) compaction(r *request) (any, error) {
	return a.admin.Compaction(r.ctx, r.who, r.topic(), r.PathValue("id"))
}

func (a *api) purge(r *request) (any, error) {
	var body struct {
		Confirm string `json:"confirm"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	if body.Confirm != r.topic() {
		return nil, refuse(http.StatusBadRequest, `a purge cannot be undone: set "confirm" to the topic's name`)
	}
	return a.admin.Purge(r.ctx, r.who, r.topic())
}

func (a *api) damage(r *request) (any, error) { return a.admin.Damage(r.ctx, r.who, r.topic()) }

func (a *api) dropDamage(r *request) (any, error) {
	var body admin.DamageList
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	return a.admin.DropDamage(r.ctx, r.who, r.topic(), body.Damage)
}
