(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @type
(module (type_alias_statement left: (_) @name) @type)
(module (expression_statement (assignment left: (identifier) @name)) @constant)
(function_definition
  body: (block . (expression_statement . [(string) (concatenated_string)] @doc .))) @documented
(class_definition
  body: (block . (expression_statement . [(string) (concatenated_string)] @doc .))) @documented
(comment) @comment
