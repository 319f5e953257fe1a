package httpapi

import "github.com/winnow/winnow/internal/admin"

func (a *api) overview(r *request) (any, error) { return a.admin.Overview(r.ctx, r.who) }

func (a *api) topics(r *request) (any, error) {
	query := r.parameters("internal")
	internal := query.flag("internal")
	if query.err != nil {
		return nil, query.err
	}
	return a.admin.Topics(r.ctx, r.who, internal)
}

func (a *api) topic(r *request) (any, error) { return a.admin.Topic(r.ctx, r.who, r.topic()) }

func (a *api) createTopic(r *request) (any, error) {
	var wanted admin.NewTopic
	if err := r.decode(&wanted); err != nil {
		return nil, err
	}
	return a.admin.CreateTopic(r.ctx, r.who, wanted)
}

func (a *api) growTopic(r *request) (any, error) {
	var body struct {
		Partitions int32 `json:"partitions"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	return nil, a.admin.GrowTopic(r.ctx, r.who, r.topic(), body.Partitions)
}

func (a *api) deleteTopic(r *request) (any, error) {
	return nil, a.admin.DeleteTopic(r.ctx, r.who, r.topic())
}

func (a *api) groups(r *request) (any, error) { return a.admin.Groups(r.ctx, r.who) }

func (a *api) group(r *request) (any, error) {
	return a.admin.Group(r.ctx, r.who, r.PathValue("group"))
}
