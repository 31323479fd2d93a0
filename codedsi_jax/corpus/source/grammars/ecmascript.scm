; What JavaScript and TypeScript share. A function with no name belongs to the one around it.
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator
  name: (identifier) @name
  value: [(arrow_function) (function_expression) (generator_function)] @value) @function
(assignment_expression
  left: [(identifier) (member_expression)] @name
  right: [(arrow_function) (function_expression) (generator_function)] @value) @function
(pair key: (_) @name value: [(arrow_function) (function_expression) (generator_function)] @value) @function
(export_statement
  "default" @name
  value: [(arrow_function) (function_expression) (generator_function)] @value) @function
(function_expression name: (_) @name) @function
(generator_function name: (_) @name) @function

; As in `const Row = memo(() => ...)`, at the top of a module.
(program
  (lexical_declaration
    (variable_declarator
      name: (identifier) @name
      value: (call_expression arguments: (arguments . [(arrow_function) (function_expression)] @value))) @function))
(export_statement
  (lexical_declaration
    (variable_declarator
      name: (identifier) @name
      value: (call_expression arguments: (arguments . [(arrow_function) (function_expression)] @value))) @function))

(class_declaration name: (_) @name) @type
(variable_declarator name: (identifier) @name value: [(object) (class)]) @scope
(assignment_expression left: [(identifier) (member_expression)] @name right: [(object) (class)]) @scope
(pair key: (_) @name value: (object)) @scope
(comment) @comment

; As in `const Row = memo(forwardRef(() => ...))`.
(program
  (lexical_declaration
    (variable_declarator
      name: (identifier) @name
      value: (call_expression
        arguments: (arguments . (call_expression arguments: (arguments . [(arrow_function) (function_expression)] @value))))) @function))
(export_statement
  (lexical_declaration
    (variable_declarator
      name: (identifier) @name
      value: (call_expression
        arguments: (arguments . (call_expression arguments: (arguments . [(arrow_function) (function_expression)] @value))))) @function))

(program
  (_ (variable_declarator name: (identifier) @name value: (_) @_value) @constant)
  (#not-match? @_value "^require[(]"))
(export_statement (_ (variable_declarator name: (identifier) @name) @constant))
[(arrow_function) (function_expression)] @closure
