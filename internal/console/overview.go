package console

func (c *Console) overview(r *request) (page, error) {
	overview, err := c.admin.Overview(r.Context(), r.who)
	return page{Template: "overview", Title: "Overview", Section: "overview", Data: overview}, err
}
