package engine

import "github.com/bargemq/barge/qmgr/store"

// KindsLacking returns the kinds of operation that the replay of a store does not meet.
func KindsLacking(fs store.FS) (lacking []int, err error) {
	e, met := newEngine(Env{}), map[opKind]bool{}
	_, err = store.Inspect(fs, func(ops []byte) error {
		return e.eachOp(ops, func(o op) error { met[o.kind()] = true; return nil })
	})
	for kind := range 256 {
		if e.op.ofKind(opKind(kind)) != nil && !met[opKind(kind)] {
			lacking = append(lacking, kind)
		}
	}
	return lacking, err
}

// Replay gives an empty engine some operations.
func Replay(env Env, ops []byte) error { return newEngine(env).replay(ops) }
