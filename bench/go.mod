module github.com/winnow/winnow/bench

go 1.26.0

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/magiconair/properties v1.18.13 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	github.com/twmb/franz-go v1.22.3
	github.com/twmb/franz-go/pkg/kadm v1.20.0
	github.com/twmb/franz-go/pkg/kmsg v1.15.1
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.50.0
	golang.org/x/text v0.44.0 // indirect
)

require github.com/winnow/winnow v0.0.0

replace github.com/winnow/winnow => ../

require github.com/winnow/winnow/test v0.0.0

require github.com/creack/pty v1.1.24 // indirect

replace github.com/winnow/winnow/test => ../test
