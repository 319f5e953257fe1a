package console

import "math"

func (c *Console) manage(r *request) (page, error) {
	topic, err := c.admin.Topic(r.Context(), r.who, r.topic)
	return r.tab("manage", "manage", topic), err
}

func (c *Console) growTopic(r *request) (page, error) {
	f := r.form
	total := f.number("partitions", 1, math.MaxInt32, 0)
	if f.text("partitions") == "" {
		f.reject("partitions", "Give the new number of partitions.")
	}
	if f.Failed() || f.blame("partitions", c.admin.GrowTopic(r.Context(), r.who, r.topic, int32(total))) {
		return c.manage(r)
	}
	return redirect(topicPath(r.topic) + "?done=grown")
}

func (c *Console) purgeTopic(r *request) (page, error) {
	const field = "confirm_purge"
	if !r.form.confirmed(field, r.topic) {
		return c.manage(r)
	}
	purged, err := c.admin.Purge(r.Context(), r.who, r.topic)
	if r.form.blame(field, err) {
		return c.manage(r)
	}
	if len(purged.Notes) > 0 {
		return r.tab("manage", "purged", purged), nil
	}
	return redirect(topicPath(r.topic) + "?done=purged")
}

func (c *Console) deleteTopic(r *request) (page, error) {
	const field = "confirm_delete"
	if !r.form.confirmed(field, r.topic) || r.form.blame(field, c.admin.DeleteTopic(r.Context(), r.who, r.topic)) {
		return c.manage(r)
	}
	return redirect("/topics?done=deleted")
}
