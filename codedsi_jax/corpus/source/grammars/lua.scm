(function_declaration name: (_) @name) @function
(assignment_statement
  (variable_list . name: [(identifier) (dot_index_expression)] @name)
  (expression_list . value: (function_definition))) @function
(field name: (identifier) @name value: (function_definition)) @function
(assignment_statement
  (variable_list . name: [(identifier) (dot_index_expression)] @name)
  (expression_list . value: (table_constructor))) @scope
; Not a module, an empty table, or another name for something.
(chunk
  (assignment_statement (variable_list . name: (_) @name) (expression_list) @_value) @constant
  (#not-match? @_value "^(require\\b|[{][}]$|[a-z_]+[.][a-z_.]+$)"))
(chunk
  (variable_declaration
    (assignment_statement (variable_list . name: (_) @name) (expression_list) @_value) @constant)
  (#not-match? @_value "^(require\\b|[{][}]$|[a-z_]+[.][a-z_.]+$)"))
(function_definition) @closure
(comment) @comment
