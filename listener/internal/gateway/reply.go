package gateway

import "github.com/bargemq/barge/ipc/wire"

// A ReplyQueue is a temporary queue, which lasts until it is closed or its session ends.
type ReplyQueue struct {
	handle uint64
	name   string
}

// Name returns the one that qmgr gave the queue.
func (q *ReplyQueue) Name() string { return q.name }

// OpenReplyQueue makes a queue for the replies to a put, and waits for its name. The right to do
// so comes with the right to put to the address, so it is only for a request from [Session.Put].
func (r *Request) OpenReplyQueue(address string) (*ReplyQueue, error) {
	s := r.session
	q := &ReplyQueue{handle: r.number()}
	s.opening = q
	s.writer.Send(&wire.OpenQueue{Request: q.handle, Queue: address, Access: wire.ToFetch, ForReplies: true})
	if err := s.await(func() bool { return q.name != "" }); err != nil {
		return nil, err
	}
	return q, nil
}

// StartReplies has a subscription that was added take from q. Unlike Start, it does not answer the request.
func (r *Request) StartReplies(sub *Subscription, q *ReplyQueue) {
	r.session.start(sub, q.name, r.session.newNumber())
}

// CloseReplyQueue deletes q.
func (r *Request) CloseReplyQueue(q *ReplyQueue) {
	s := r.session
	s.sendInOrder(&wire.Close{Request: s.add(step{}), Stream: q.handle})
}
