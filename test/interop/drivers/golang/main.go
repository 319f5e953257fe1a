// Command golang drives the Go clients. Its first argument names the library,
// and the rest are described in ../README.md.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"log"
	"os"
	"strconv"
)

// A driver is one library, aimed at one topic.
type driver interface {
	produce(codec string, records []record) error
	read(fetchBytes int, start, end int64) error
	group(name, protocol string, count int) error
}

type target struct{ bootstrap, topic string }

type record struct{ key, value []byte }

func main() {
	library, action, at, args := os.Args[1], os.Args[2], target{os.Args[3], os.Args[4]}, os.Args[5:]
	d := map[string]driver{"franz-go": franzDriver(at), "sarama": saramaDriver(at), "kafka-go": segmentioDriver(at)}[library]
	switch action {
	case "produce":
		check(d.produce(args[0], inputRecords()))
	case "read":
		for _, start := range args[2:] {
			fmt.Println("from", start)
			check(d.read(number(args[0]), int64(number(start)), int64(number(args[1]))))
		}
	case "group":
		check(d.group(args[0], args[1], number(args[2])))
	case "transact":
		check(d.(interface{ transact() error }).transact())
	}
}

func inputRecords() []record {
	var records []record
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, value, _ := bytes.Cut([]byte(lines.Text()), []byte("="))
		records = append(records, record{key, value})
	}
	check(lines.Err())
	return records
}

func show(offset int64, key, value []byte) {
	if value == nil {
		fmt.Printf("%d:%s\n", offset, key)
	} else {
		fmt.Printf("%d:%s=%s\n", offset, key, value)
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	check(err)
	return n
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
