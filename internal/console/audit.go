package console

import (
	"slices"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/internal/config"
)

func (c *Console) auditForm(r *request) (page, error) {
	if !r.form.values.Has("deadline") {
		r.form.values.Set("deadline", "30d")
	}
	return page{Template: "audit", Title: "Audit", Section: "audit"}, nil
}

// audit is a POST although it changes nothing: it reads samples of every topic,
// which a link should not be able to start.
func (c *Console) audit(r *request) (page, error) {
	f := r.form
	deadlineMs, err := config.ParseDurationMs(f.Value("deadline"))
	if err != nil {
		f.reject("deadline", "%s", err)
		return c.auditForm(r)
	}
	report, err := c.admin.Audit(r.Context(), r.who, deadlineMs, f.Value("internal") != "")
	if f.blame("deadline", err) {
		return c.auditForm(r)
	}
	if f.Value("action") == "download" {
		return page{download: &download{name: "winnow-audit.html", write: report.WriteHTML}}, nil
	}
	slices.SortStableFunc(report.Topics, func(a, b audit.TopicReport) int { return rank(a.OK) - rank(b.OK) })
	return page{Template: "audit", Title: "Audit", Section: "audit", Data: report}, nil
}

// rank puts the topics that need attention first.
func rank(ok bool) int {
	if ok {
		return 1
	}
	return 0
}
