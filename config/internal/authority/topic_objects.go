package authority

import (
	"iter"
	"strings"

	"github.com/bargemq/barge/config/internal/profile"
	"github.com/bargemq/barge/internal/topic"
)

// A profile for topics names MQSC's topic objects, each of which stands for a topic and all that is below it.
// They are looked up at each check, so a profile follows the objects that come and go after it is set.

// BaseTopic is the topic object that stands for every topic. It always exists.
const BaseTopic = "SYSTEM.BASE.TOPIC"

// AddTopicObject lets profiles that fit a name reach a topic. An object with none stands for nothing.
func (x *Index[D]) AddTopicObject(name, root string) {
	if root != "" {
		x.topicObjects.Add(root, name)
	}
}

// RemoveTopicObject undoes AddTopicObject.
func (x *Index[D]) RemoveTopicObject(name, root string) {
	if root != "" {
		x.topicObjects.Remove(root, name)
	}
}

// subtree returns the pattern of the topics that an object stands for. A root such as dev/ has all that begin so.
func subtree(root string) string {
	if strings.HasSuffix(root, "/") {
		return root + "+/#"
	}
	return root + "/#"
}

// TopicObjectsOver yields the objects that stand for a topic, or for any that match a pattern. Some may come twice.
func (x *Index[D]) TopicObjectsOver(pattern string) iter.Seq[string] {
	return func(yield func(string) bool) {
		x.anyTopicObject(pattern, func(name string) bool { return !yield(name) })
	}
}

// anyTopicObject goes through all the objects only for a wildcard, so a publication's cost does not grow with them.
func (x *Index[D]) anyTopicObject(pattern string, passes func(name string) bool) bool {
	anyAt := func(root string) bool {
		for name := range x.topicObjects[root] {
			if passes(name) {
				return true
			}
		}
		return false
	}
	if passes(BaseTopic) || anyAt(pattern) {
		return true
	}
	for i := range len(pattern) {
		if pattern[i] == '/' && (anyAt(pattern[:i]) || anyAt(pattern[:i+1])) {
			return true
		}
	}
	if topic.Stem(pattern) == pattern {
		return false
	}
	for root := range x.topicObjects {
		if topic.Overlap(subtree(root), pattern) && anyAt(root) {
			return true
		}
	}
	return false
}

// allowsByTopicObject goes by the most specific profile for each object. One object cannot hide another above it.
func (x *Index[D]) allowsByTopicObject(s *ruleSet[D], privilege Privilege, pattern string) bool {
	return len(s.onTopicObjects) > 0 && x.anyTopicObject(pattern, func(name string) bool {
		var best *entry[D]
		for _, e := range s.onTopicObjects {
			if e.Scope.profile.Fits(name) && (best == nil || profile.BySpecificity(e.Scope.text, best.Scope.text) < 0) {
				best = e
			}
		}
		return best != nil && best.gives(privilege)
	})
}
