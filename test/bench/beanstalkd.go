package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
)

type beanstalkd struct {
	site    *Site
	storage []string // its flags for the log
}

func (b *beanstalkd) Start() error {
	return b.site.Run(nil, "beanstalkd", append([]string{"-l", loopback, "-p", strconv.Itoa(b.site.Port)}, b.storage...)...)
}

func (b *beanstalkd) Close() {}

// Declare only checks that the server is up: a tube exists while it is used.
func (b *beanstalkd) Declare(queue string) error {
	_, err := b.Depth(queue)
	return err
}

func (b *beanstalkd) Depth(queue string) (int, error) {
	conn, err := b.dial("use", queue, "USING")
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	conn.printf("stats-tube %s\r\n", queue)
	depth := 0
	line, err := conn.expect("OK")
	for ; err == nil && line != "\r\n"; line, err = conn.expect("") {
		if key, value, _ := strings.Cut(line, ":"); key == "current-jobs-ready" || key == "current-jobs-reserved" {
			jobs, err := strconv.Atoi(strings.TrimSpace(value))
			if err != nil {
				return 0, err
			}
			depth += jobs
		}
	}
	return depth, err
}

// Consume pipelines twice as many reserves as were last answered, behind the
// deletes for those, and blocks on a single one when the tube is empty.
func (b *beanstalkd) Consume(ctx context.Context, queue string, got func([]byte)) error {
	conn, err := b.dial("watch", queue, "WATCHING")
	if err != nil {
		return err
	}
	defer conn.Close()
	var ids []string
	for err == nil && (ctx.Err() == nil || len(ids) > 0) {
		for _, id := range ids {
			conn.printf("delete %s\r\n", id)
		}
		asks, seconds := min(2*len(ids), window), 0
		if ctx.Err() != nil {
			asks = 0
		} else if asks == 0 {
			asks, seconds = 1, 1
		}
		conn.printf("%s", strings.Repeat(fmt.Sprintf("reserve-with-timeout %d\r\n", seconds), asks))
		for range ids {
			if _, err := conn.expect("DELETED"); err != nil {
				return err
			}
		}
		ids, err = conn.readJobs(asks, ids[:0], got)
	}
	return err
}

func (b *beanstalkd) Producer(queue string) (Producer, error) { return b.dial("use", queue, "USING") }

// dial connects, and chooses a tube with a command.
func (b *beanstalkd) dial(command, tube, reply string) (*beanConn, error) {
	socket, err := dialPipelined(b.site.Addr())
	if err != nil {
		return nil, err
	}
	conn := &beanConn{socket: socket, reader: bufio.NewReaderSize(socket, socketBuffer)}
	conn.printf("%s %s\r\n", command, tube)
	if _, err := conn.expect(reply); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return conn, nil
}

type beanConn struct {
	socket net.Conn
	reader *bufio.Reader
	body   []byte
}

// printf leaves a failure for the next read to report.
func (c *beanConn) printf(format string, args ...any) { _, _ = fmt.Fprintf(c.socket, format, args...) }

func (c *beanConn) expect(prefix string) (string, error) {
	line, err := c.reader.ReadString('\n')
	if err == nil && !strings.HasPrefix(line, prefix) {
		err = fmt.Errorf("beanstalkd said %q, not %s", line, prefix)
	}
	return line, err
}

// readJobs reads the answers to some reserves, and appends the jobs' ids.
func (c *beanConn) readJobs(asks int, ids []string, got func([]byte)) ([]string, error) {
	for range asks {
		line, err := c.expect("")
		if err != nil {
			return nil, err
		}
		if line == "TIMED_OUT\r\n" {
			continue
		}
		job, reserved := strings.CutPrefix(strings.TrimSpace(line), "RESERVED ")
		id, length, _ := strings.Cut(job, " ")
		size, err := strconv.Atoi(length)
		if !reserved || err != nil {
			return nil, fmt.Errorf("beanstalkd said %q, not RESERVED", line)
		}
		c.body = slices.Grow(c.body[:0], size+2)[:size+2] // with its CRLF
		if _, err := io.ReadFull(c.reader, c.body); err != nil {
			return nil, err
		}
		ids = append(ids, id)
		got(c.body[:size])
	}
	return ids, nil
}

func (c *beanConn) Send(body []byte) error {
	c.printf("put 0 0 600 %d\r\n%s\r\n", len(body), body)
	return nil
}

func (c *beanConn) Confirm() error {
	_, err := c.expect("INSERTED")
	return err
}

func (c *beanConn) Close() { _ = c.socket.Close() }
