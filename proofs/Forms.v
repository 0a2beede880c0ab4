(** Affine forms in [n] symbols: their least value on a box, and narrowing the box by a constraint. *)

From VerifiedBounds Require Export Runs.

Definition vector := nat -> R.
Definition dot (n : nat) (a x : vector) : R := sum n (fun i => a i * x i).

Record box := { low : vector; high : vector }.
Definition inside (n : nat) (b : box) (x : vector) : Prop :=
  forall i, (i < n)%nat -> low b i <= x i <= high b i.

(** ** The closed-form minimum *)

Definition least_term (a : vector) (b : box) (i : nat) : R := Rmin (a i * low b i) (a i * high b i).
Definition least (n : nat) (a : vector) (b : box) : R := sum n (least_term a b).

Lemma least_term_sound n a b e i : inside n b e -> (i < n)%nat -> least_term a b i <= a i * e i.
Proof.
  intros H index. specialize (H i index). unfold least_term, Rmin.
  destruct (Rle_dec _ _), (Rle_dec 0 (a i)); nra.
Qed.

Theorem least_sound n a b e : inside n b e -> least n a b <= dot n a e.
Proof. intros H. apply sum_le. intros. eapply least_term_sound; eauto. Qed.

Theorem least_attained n a b :
  (forall i, (i < n)%nat -> low b i <= high b i) -> exists e, inside n b e /\ dot n a e = least n a b.
Proof.
  intros ordered. exists (fun i => if Rle_dec (a i * low b i) (a i * high b i) then low b i else high b i).
  split.
  - intros i index. specialize (ordered i index). destruct (Rle_dec _ _); lra.
  - apply sum_ext. intros i _. unfold least_term, Rmin. destruct (Rle_dec _ _); reflexivity.
Qed.

(** ** Narrowing *)

(** If [a . e] exceeds its least value by at most [slack], no single term exceeds its own by more. *)
Definition narrow (a : vector) (slack : R) (b : box) : box := {|
  low i := if Rlt_dec (a i) 0 then Rmax (low b i) (high b i + slack / a i) else low b i;
  high i := if Rlt_dec 0 (a i) then Rmin (high b i) (low b i + slack / a i) else high b i
|}.

Lemma one_term n a b e i :
  inside n b e -> (i < n)%nat -> a i * e i - least_term a b i <= dot n a e - least n a b.
Proof.
  induction n as [|n IH]; intros H index; [lia|].
  assert (earlier : inside n b e) by (intros j ?; apply H; lia).
  pose proof (least_term_sound _ a _ _ n H (Nat.lt_succ_diag_r n)).
  pose proof (least_sound _ a _ _ earlier). unfold dot, least in *; simpl.
  destruct (Nat.eq_dec i n) as [->|]; [|specialize (IH earlier ltac:(lia))]; lra.
Qed.

Theorem narrow_sound n a slack b e :
  inside n b e -> dot n a e - least n a b <= slack -> inside n (narrow a slack b) e.
Proof.
  intros H limit i index. pose proof (one_term n a b e i H index). specialize (H i index).
  assert (least_term a b i <= a i * low b i) by apply Rmin_l.
  assert (least_term a b i <= a i * high b i) by apply Rmin_r.
  assert (a i <> 0 -> a i * (slack / a i) = slack) as cancel by (intros; field; auto).
  simpl; split; destruct (Rlt_dec _ _); try lra; specialize (cancel ltac:(lra));
    [apply Rmax_lub | apply Rmin_glb]; nra.
Qed.

(** ** Forms *)

Record form := { middle : R; weights : vector; error : R }.

(** At the symbols [e], the form [f] encloses the number [v]. *)
Definition encloses (n : nat) (e : vector) (f : form) (v : R) : Prop :=
  - error f <= v - (middle f + dot n (weights f) e) <= error f.

Definition constant (c : R) : form := {| middle := c; weights _ := 0; error := 0 |}.
Definition add (f g : form) : form :=
  {| middle := middle f + middle g; weights i := weights f i + weights g i; error := error f + error g |}.
Definition scale (c : R) (f : form) : form :=
  {| middle := c * middle f; weights i := c * weights f i; error := Rabs c * error f |}.
Fixpoint add_all (d : nat) (f : nat -> form) : form :=
  match d with O => constant 0 | S m => add (add_all m f) (f m) end.
Definition form_floor (n : nat) (f : form) (b : box) : R := middle f + least n (weights f) b - error f.

Section Enclosures.
Variables (n : nat) (e : vector).

Lemma constant_encloses c : encloses n e (constant c) c.
Proof. unfold encloses, dot; simpl. rewrite sum_zero by (intros; ring). lra. Qed.

Lemma add_encloses f g u v : encloses n e f u -> encloses n e g v -> encloses n e (add f g) (u + v).
Proof.
  unfold encloses; simpl.
  replace (dot n (fun i => _ + _) e) with (dot n (weights f) e + dot n (weights g) e); [lra|].
  unfold dot. rewrite <- sum_plus. apply sum_ext; intros; ring.
Qed.

Lemma scale_encloses c f v : encloses n e f v -> encloses n e (scale c f) (c * v).
Proof.
  unfold encloses; simpl. replace (dot n (fun i => c * _) e) with (c * dot n (weights f) e).
  - unfold Rabs. destruct (Rcase_abs c); intros; split; nra.
  - unfold dot. rewrite <- sum_scale. apply sum_ext; intros; ring.
Qed.

Lemma add_all_encloses d f v :
  (forall i, (i < d)%nat -> encloses n e (f i) (v i)) -> encloses n e (add_all d f) (sum d v).
Proof. induction d; simpl; intros; [apply constant_encloses | apply add_encloses; auto]. Qed.

Theorem form_floor_sound f b v : inside n b e -> encloses n e f v -> form_floor n f b <= v.
Proof. intros H. pose proof (least_sound n (weights f) b e H). unfold encloses, form_floor. lra. Qed.

(** Narrowing by "the enclosed number is at most [limit]" keeps the symbols. *)
Lemma narrow_form_sound f b v limit slack :
  inside n b e -> encloses n e f v -> v <= limit -> limit - form_floor n f b <= slack ->
  inside n (narrow (weights f) slack b) e.
Proof. unfold encloses, form_floor. intros. apply narrow_sound; [assumption|lra]. Qed.

End Enclosures.

(** ** Back to the cube: substituting [e = m + r * e'] in every form *)

Definition rescale (n : nat) (m r : vector) (f : form) : form :=
  {| middle := middle f + dot n (weights f) m; weights i := weights f i * r i; error := error f |}.

Definition cube : box := {| low _ := -1; high _ := 1 |}.

Theorem rescale_sound n m r e :
  (forall i, (i < n)%nat -> - r i <= e i - m i <= r i) ->
  exists e', inside n cube e' /\ forall f v, encloses n e f v -> encloses n e' (rescale n m r f) v.
Proof.
  intros near. set (e' i := if Req_EM_T (r i) 0 then 0 else (e i - m i) / r i).
  assert (H : forall i, (i < n)%nat -> e i = m i + r i * e' i /\ -1 <= e' i <= 1).
  { intros i index. specialize (near i index). unfold e'. destruct (Req_EM_T _ _); [lra|].
    assert (r i * ((e i - m i) / r i) = e i - m i) by (field; assumption).
    assert (0 < r i) by lra. repeat split; nra. }
  exists e'. split; [intros i index; apply H, index|]. intros f v. unfold encloses; simpl.
  replace (dot n (weights f) e) with (dot n (weights f) m + dot n (fun i => weights f i * r i) e'); [lra|].
  unfold dot. rewrite <- sum_plus. apply sum_ext. intros i index. rewrite (proj1 (H i index)). ring.
Qed.
