; A name may be several nodes, as in `operator +`.
(method_declaration name: (_) @name body: (_)) @function
(local_function_statement name: (_) @name body: (_)) @function
(constructor_declaration name: (_) @name) @function
(destructor_declaration "~" @name name: (_) @name) @function
(operator_declaration "operator" @name operator: _ @name) @function
(conversion_operator_declaration "operator" @name type: (_) @name) @function
(property_declaration name: (_) @name value: (arrow_expression_clause)) @function
(property_declaration name: (_) @name accessors: (accessor_list (accessor_declaration body: (_)))) @function
(event_declaration name: (_) @name accessors: (_)) @function
(indexer_declaration "this" @name value: (_)) @function
(indexer_declaration "this" @name accessors: (accessor_list (accessor_declaration body: (_)))) @function
(field_declaration (variable_declaration (variable_declarator name: (_) @name (lambda_expression)) @function))
(class_declaration name: (_) @name) @type
(struct_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(record_declaration name: (_) @name) @type
[(comment) (documentation_comment)] @comment
(enum_declaration name: (_) @name) @type
(delegate_declaration name: (_) @name) @type
(field_declaration
  (modifier) @_modifier
  (variable_declaration (variable_declarator name: (_) @name) @constant)
  (#eq? @_modifier "const"))
(lambda_expression) @closure
