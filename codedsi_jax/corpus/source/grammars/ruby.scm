(method name: (_) @name) @function
(singleton_method object: (self) name: (_) @name) @function
(singleton_method object: [(constant) (identifier)] @owner name: (_) @name) @function
(call
  method: (identifier) @_method
  arguments: (argument_list . [(simple_symbol) (string)] @name)
  block: (_)
  (#any-of? @_method "define_method" "define_singleton_method")) @function
(assignment left: (constant) @name right: (lambda)) @function
(assignment
  left: (constant) @name
  right: (call method: (identifier) @_method block: (_))
  (#any-of? @_method "lambda" "proc")) @function
(class name: (_) @name) @type
(module name: (_) @name) @type
(comment) @comment
(assignment left: (constant) @name) @constant
[(do_block) (block)] @closure
