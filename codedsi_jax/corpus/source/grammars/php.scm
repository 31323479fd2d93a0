(function_definition name: (_) @name) @function
(method_declaration name: (_) @name body: (_)) @function
(program
  (expression_statement
    (assignment_expression left: (variable_name (name) @name) right: [(anonymous_function) (arrow_function)]) @function))
(class_declaration name: (_) @name) @type
(trait_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(comment) @comment
(interface_declaration name: (_) @name) @type
(const_declaration (const_element . (name) @name) @constant)
[(anonymous_function) (arrow_function)] @closure
