(function_declaration name: _ @name body: (_)) @function
(init_declaration "init" @name body: (_)) @function
(deinit_declaration "deinit" @name) @function
(subscript_declaration "subscript" @name) @function
(property_declaration name: (pattern) @name computed_value: (_)) @function
(class_declaration name: (type_identifier) @name) @type
; An extension.
(class_declaration name: (user_type) @name) @scope
(protocol_declaration name: (_) @name) @type
(typealias_declaration "typealias" . (type_identifier) @name) @type
(source_file (property_declaration name: (pattern) @name) @constant)
(property_declaration (modifiers (property_modifier)) name: (pattern) @name value: (_)) @constant
(lambda_literal) @closure
[(comment) (multiline_comment)] @comment
