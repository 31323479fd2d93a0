(method_declaration name: (_) @name body: (_)) @function
(constructor_declaration name: (_) @name) @function
(compact_constructor_declaration name: (_) @name) @function
(field_declaration declarator: (variable_declarator name: (_) @name value: (lambda_expression)) @function)
(class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(record_declaration name: (_) @name) @type
(enum_constant name: (_) @name body: (_)) @scope
[(line_comment) (block_comment)] @comment
(annotation_type_declaration name: (_) @name) @type
(field_declaration (modifiers "static" "final") declarator: (variable_declarator name: (_) @name) @constant)
