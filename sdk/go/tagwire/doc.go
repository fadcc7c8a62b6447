// Package tagwire is for writing tagwire plugins in Go.
//
// A plugin is a main package that calls [Register] from an init function. Its main is never run.
//
//	type sidecar struct{}
//
//	func init() { tagwire.Register(&sidecar{}) }
//	func main() {}
//
//	func (*sidecar) Describe() (tagwire.Description, error) {
//		return tagwire.Description{
//			Name:    "sidecar",
//			Version: "1.0.0",
//			Handles: []tagwire.Filter{{Kind: tagwire.Deployment, Labels: []string{"example.com/sidecar"}}},
//		}, nil
//	}
//
//	func (*sidecar) React(object *tagwire.Object, inputs *tagwire.Inputs, plan *tagwire.Plan) error {
//		if proxy, ok := object.PodSpec().Container("proxy"); ok {
//			if tag, ok := inputs.ImageOf(tagwire.ParseStreamTag("proxy:stable")); ok {
//				plan.SetImage(proxy.ImagePath, tag.Image)
//			}
//		}
//		return nil
//	}
//
// A plugin decides and the host acts: nothing happens during a call, and there are no files,
// environment or network. Standard output and error go to the host's log.
//
// # Errors
//
// An error from a plugin drops its plan, and reaches the object's owner as a Warning Event. The
// call is not repeated until the object or an input changes, since it would fail in the same way,
// unless the error is marked [Retryable] or is an [UnreadableError].
//
// # The cost of a call
//
// Every call runs in a fresh instance, unless the description sets ReusesInstances. A plugin remembers
// nothing, and all of its packages are initialized in each instance, so keep costly work such as
// regexp.MustCompile out of package variables.
//
// The garbage collector is off: all that an instance allocates counts against its memory limit.
package tagwire
