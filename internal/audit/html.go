package audit

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"sync"
)

//go:embed report.html
var reportPage string

var reportTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{"duration": duration}).Parse(reportPage))
})

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r Report) WriteHTML(w io.Writer) error { return reportTemplate().Execute(w, r) }
