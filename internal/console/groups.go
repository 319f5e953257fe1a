package console

import (
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/admin"
)

const (
	groupsPerPage    = 50
	positionsPerPage = 100
)

type groupsPage struct {
	admin.GroupList
	Pager pager
}

func (c *Console) groups(r *request) (page, error) {
	list, err := c.admin.Groups(r.Context(), r.who)
	if err != nil {
		return page{}, err
	}
	search := strings.ToLower(r.form.text("q"))
	groups := slices.DeleteFunc(list.Groups, func(g admin.Group) bool { return !strings.Contains(strings.ToLower(g.ID), search) })
	data := groupsPage{GroupList: list}
	data.Groups, data.Pager = paginate(groups, groupsPerPage, r.form.values)
	return page{Template: "groups", Title: "Groups", Section: "groups", Data: data}, nil
}

type groupPage struct {
	admin.Group
	Pager pager
}

// group takes the id from the query, since a path cannot carry one such as "..".
func (c *Console) group(r *request) (page, error) {
	group, err := c.admin.Group(r.Context(), r.who, r.form.Value("id"))
	data := groupPage{Group: group}
	data.Positions, data.Pager = paginate(group.Positions, positionsPerPage, r.form.values)
	return page{Template: "group", Title: group.ID, Section: "groups", Data: data}, err
}
