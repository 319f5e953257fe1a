package console

import (
	"context"

	"github.com/winnow/winnow/internal/admin"
)

const partitionsPerPage = 12

type topicPage struct {
	admin.Explanation
	Strips      []strip
	Pager       pager
	Size, Dirty chart
}

func (c *Console) topic(r *request) (page, error) {
	explanation, err := c.admin.Explain(r.Context(), r.who, r.topic)
	if err != nil {
		return page{}, err
	}
	data := topicPage{Explanation: explanation}
	var partitions []admin.Partition
	partitions, data.Pager = paginate(explanation.Details, partitionsPerPage, r.form.values)
	for _, partition := range partitions {
		data.Strips = append(data.Strips, drawStrip(partition, explanation.Groups))
	}
	now := c.clock.NowMs()
	samples := c.history.observe(explanation.TopicSummary, now)
	data.Size, data.Dirty = sizeChart(samples, now), dirtyChart(samples, now)
	return r.tab("life", "topic", data), nil
}

func (c *Console) compact(r *request) (page, error) {
	return c.act(r, func(ctx context.Context) (page, error) {
		started, err := c.admin.Compact(ctx, r.who, r.topic)
		return page{redirect: topicPath(r.topic) + "/compactions/" + started.ID}, err
	})
}

func (c *Console) compaction(r *request) (page, error) {
	compaction, err := c.admin.Compaction(r.Context(), r.who, r.topic, r.PathValue("id"))
	p := r.tab("life", "compaction", compaction)
	p.Live = compaction.State == "running"
	return p, err
}
