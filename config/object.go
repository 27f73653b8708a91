package config

// The kinds of definition, as the file names them.
const (
	managerKind  = ""
	queueKind    = "queue"
	channelKind  = "channel"
	listenerKind = "listener"
	userKind     = "user"
	groupKind    = "group"
	grantKind    = "grant"
	recordKind   = "MQSC"

	subscriptionKind = "subscription"
	processKind      = "process"
)

// An Object is a Queue, Channel, Listener, User, Group, Grant, Subscription, Process or Record.
type Object interface{ object }

// An object is a definition that the catalog holds under a key.
type object interface {
	kind() string
	key() string
	source() Source
}

func (Queue) kind() string    { return queueKind }
func (Channel) kind() string  { return channelKind }
func (Listener) kind() string { return listenerKind }
func (User) kind() string     { return userKind }
func (Group) kind() string    { return groupKind }
func (Grant) kind() string    { return grantKind }
func (Record) kind() string   { return recordKind }

// A slot is the place of one object in a catalog.
type slot struct{ kind, key string }

func slotOf(def object) slot { return slot{def.kind(), def.key()} }

// A shelf is Objects of any kind. A nil object stands for none.
type shelf interface {
	get(key string) object
	set(key string, def object)
}

func (o Objects[T]) get(key string) object {
	def, exists := o[key]
	if !exists {
		return nil
	}
	return def
}

func (o Objects[T]) set(key string, def object) {
	if def == nil {
		delete(o, key)
		return
	}
	o[key] = def.(T)
}

func (c *Catalog) shelf(kind string) shelf {
	switch kind {
	case queueKind:
		return c.Queues
	case channelKind:
		return c.Channels
	case listenerKind:
		return c.Listeners
	case userKind:
		return c.Users
	case groupKind:
		return c.Groups
	case grantKind:
		return c.Grants
	case subscriptionKind:
		return c.Subscriptions
	case processKind:
		return c.Processes
	}
	return c.Records
}

func (c *Catalog) at(s slot) object { return c.shelf(s.kind).get(s.key) }

func (c *Catalog) write(s slot, def object) {
	if c.editor != nil {
		c.editor.note(s, c.at(s), def)
	}
	c.shelf(s.kind).set(s.key, def)
}

// Put adds def, or replaces the object of that kind and name.
func (c *Catalog) Put(def Object) { c.write(slotOf(def), def) }

// Remove takes away the object of def's kind and name, if there is one.
func (c *Catalog) Remove(def Object) { c.write(slotOf(def), nil) }
