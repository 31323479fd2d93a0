(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @type
(object_definition name: (_) @name) @type
(trait_definition name: (_) @name) @type
(enum_definition name: (_) @name) @type
(compilation_unit (type_definition name: (_) @name) @type)
(compilation_unit (val_definition pattern: (identifier) @name) @constant)
(object_definition body: (_ (val_definition pattern: (identifier) @name) @constant))
(call_expression arguments: [(block) (case_block)] @closure)
[(comment) (block_comment)] @comment
