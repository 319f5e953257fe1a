package httpapi

import "net/http"

func (a *api) audit(r *request) (any, error) {
	query := r.parameters("deadline_ms", "internal")
	deadlineMs, internal := query.number("deadline_ms", 64), query.flag("internal")
	if query.err != nil {
		return nil, query.err
	}
	if !query.values.Has("deadline_ms") {
		return nil, refuse(http.StatusBadRequest, "deadline_ms is missing")
	}
	return a.admin.Audit(r.ctx, r.who, deadlineMs, internal)
}
