package main

import (
	"strconv"

	"github.com/gomodule/redigo/redis"
)

// A valkeyServer is what Valkey's lists and streams have in common.
type valkeyServer struct {
	site       *Site
	appendOnly string // yes or no
}

func (v *valkeyServer) Start() error {
	return v.site.Run(nil, "valkey-server", "--bind", loopback, "--port", strconv.Itoa(v.site.Port), "--save", "",
		"--appendonly", v.appendOnly, "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
}

func (v *valkeyServer) Close() {}

func (v *valkeyServer) do(command string, args ...any) (any, error) {
	conn, err := v.dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.Do(command, args...)
}

func (v *valkeyServer) dial() (redis.Conn, error) {
	conn, err := dialPipelined(v.site.Addr())
	if err != nil {
		return nil, err
	}
	return redis.NewConn(conn, 0, 0), nil
}
