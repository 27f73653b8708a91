package client

// A fifo is a queue that makes no garbage while its length is steady.
type fifo[T any] struct {
	items []T
	gone  int // from the front
}

func (q *fifo[T]) len() int { return len(q.items) - q.gone }

// all is valid until the next push.
func (q *fifo[T]) all() []T { return q.items[q.gone:] }

func (q *fifo[T]) first() *T { return &q.items[q.gone] }

func (q *fifo[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.gone >= q.len() {
		kept := copy(q.items, q.all())
		clear(q.items[kept:])
		q.items = q.items[:kept]
		q.gone = 0
	}
	q.items = append(q.items, item)
}

func (q *fifo[T]) pop() T {
	var zero T
	item := q.items[q.gone]
	q.items[q.gone] = zero
	q.gone++
	return item
}
